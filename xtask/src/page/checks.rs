//! Uses the page as a person would, and compares it with the command.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::browser::Browser;
use crate::architecture::Architecture;
use crate::shell::{Run, step};

const FIXTURES: &str = "tracer/src/commands/explain/fixtures";
const PATIENCE: Duration = Duration::from_secs(20);
const PHONE_WIDTH: u32 = 360;
const MARKUP: &str = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"> out of memory";

pub fn test() -> Result<()> {
    let (page, oomwhy) = (
        super::build()?,
        Architecture::Amd64.build_static(&["oomwhy"])?,
    );
    step("Trying the page in Chromium");
    let mut browser = Browser::start()?;
    let screen =
        json!({ "width": PHONE_WIDTH, "height": 1100, "deviceScaleFactor": 2, "mobile": true });
    browser.call("Emulation.setDeviceMetricsOverride", &screen)?;
    let address = format!("file://{}", page.display());

    let start = Instant::now();
    browser.call("Page.navigate", &json!({ "url": address }))?;
    wait_for(
        &mut browser,
        "document.readyState == 'complete' && !!document.querySelector('#paste')",
    )?;
    // The first example is two presses of Tab from the box.
    browser.evaluate("document.querySelector('#paste').focus()")?;
    for (key, code, text) in [("Tab", 9, ""), ("Tab", 9, ""), ("Enter", 13, "\r")] {
        let press =
            json!({ "type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": text });
        browser.call("Input.dispatchKeyEvent", &press)?;
    }
    wait_for(&mut browser, "!!document.querySelector('article.kill')")?;
    println!(
        "{} KiB; the first answer came {:.0?} after it was opened",
        fs::metadata(&page)?.len() >> 10,
        start.elapsed()
    );
    let picture = browser.call("Page.captureScreenshot", &json!({}))?;
    let picture = BASE64_STANDARD.decode(picture["data"].as_str().unwrap_or_default())?;
    fs::write(page.with_extension("png"), picture)?;

    browser.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text }")?;
    let (scratch, texts) = (page.with_extension("txt"), fixtures()?);
    for text in texts
        .iter()
        .map(String::as_str)
        .chain(["nothing of note", MARKUP])
    {
        fs::write(&scratch, text)?;
        let mut command = Command::new(oomwhy.join("oomwhy"));
        let printed = command
            .arg("explain")
            .env("TZ", "UTC")
            .stdin(File::open(&scratch)?)
            .read()?;
        let copied = paste(&mut browser, text)?;
        ensure!(
            copied == printed,
            "the page says:\n{copied}\nThe command says:\n{printed}"
        );
        let width = browser.evaluate("document.documentElement.scrollWidth")?;
        ensure!(
            width == PHONE_WIDTH,
            "this is {width} pixels wide:\n{copied}"
        );
    }
    wait_for(
        &mut browser,
        "document.title != 'ran' && !document.querySelector('#answer script, #answer img') && document.querySelector('#answer').innerText.includes('</script>')",
    )?;
    choose_file(&mut browser, &scratch)?;
    paste_much(&mut browser)?;

    let is_refused = browser.evaluate("new Promise((done) => { document.onsecuritypolicyviolation = () => done(true); fetch('data:,').then(() => done(false), () => {}) })")?;
    ensure!(is_refused == true, "the page's policy allows a request");
    ensure!(
        browser.fetched == [address],
        "it asked for {:?}",
        browser.fetched
    );
    println!("{} fixtures get the command's answer", texts.len());
    Ok(())
}

fn fixtures() -> Result<Vec<String>> {
    let mut texts = Vec::<String>::new();
    for entry in fs::read_dir(FIXTURES)? {
        for line in fs::read_to_string(entry?.path())?.lines() {
            match texts.last_mut() {
                Some(text) if !line.starts_with("=== ") => text.extend([line, "\n"]),
                _ => texts.push(String::new()),
            }
        }
    }
    Ok(texts)
}

/// Returns what the button copies.
fn paste(browser: &mut Browser, text: &str) -> Result<String> {
    browser.evaluate(
        "document.querySelector('#copy').hidden = true; document.querySelector('#paste').select()",
    )?;
    browser.call("Input.insertText", &json!({ "text": text }))?;
    wait_for(browser, "!document.querySelector('#copy').hidden")?;
    let copied = browser.evaluate("document.querySelector('#copy').click(); copied")?;
    Ok(copied.as_str().unwrap_or_default().into())
}

fn paste_much(browser: &mut Browser) -> Result<()> {
    let text = "INFO worker: wrote a part of 4096 rows, and its memory is fine\n".repeat(167_000)
        + "MemoryError\n";
    let start = Instant::now();
    let answer = paste(browser, &text)?;
    println!("a paste of 10 MiB took {:.1?}", start.elapsed());
    ensure!(
        answer.contains("Linux refuses memory"),
        "a long paste gets:\n{answer}"
    );
    wait_for(browser, "document.querySelector('#paste').value == ''")
}

fn choose_file(browser: &mut Browser, file: &Path) -> Result<()> {
    fs::write(file, "Killed\n")?;
    let picker = browser.call(
        "Runtime.evaluate",
        &json!({ "expression": "document.querySelector('#file')" }),
    )?;
    browser.call(
        "DOM.setFileInputFiles",
        &json!({ "objectId": picker["result"]["objectId"], "files": [file] }),
    )?;
    wait_for(
        browser,
        "document.querySelector('#answer').innerText.includes('SIGKILL')",
    )
}

fn wait_for(browser: &mut Browser, condition: &str) -> Result<()> {
    let start = Instant::now();
    while browser.evaluate(condition)? != true {
        ensure!(start.elapsed() < PATIENCE, "this never held: {condition}");
        sleep(Duration::from_millis(10));
    }
    Ok(())
}
