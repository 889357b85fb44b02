//! A stand-in for an API server, for what one real node can't show: many nodes, and nodes that fail.
//! It lists a pod for each node, and has a function answer `pods/exec`.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, thread};

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::{Role, WebSocket};

pub enum Exec {
    Ran(Output),
    /// Takes the connection, and sends nothing.
    Hangs,
    /// With the HTTP status and its message.
    Refused(u16, &'static str),
}

/// Runs the real program on a node's history.
pub fn run(oomwhy: &Path, history: &Path, arguments: &[String]) -> Output {
    // All nodes share one binary here, so they would find each other busy.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut command = Command::new(oomwhy);
    command.args(arguments).env("OOMWHY_HISTORY", history);
    command.output().expect("oomwhy runs")
}

/// Writes a kubeconfig for the server. `exec` gets a node's name and the program's arguments.
pub fn start(
    kubeconfig: &Path,
    nodes: &[String],
    exec: impl Fn(&str, &[String]) -> Exec + Send + Sync + 'static,
) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let config = json!({
        "current-context": "lab",
        "contexts": [{ "name": "lab", "context": { "cluster": "lab", "user": "admin" } }],
        "clusters": [{ "name": "lab", "cluster": { "server": format!("http://{}", listener.local_addr()?) } }],
        "users": [{ "name": "admin", "user": {} }],
    });
    fs::write(kubeconfig, config.to_string())?;
    let pod = |node| {
        json!({
            "metadata": { "name": node, "namespace": "oomwhy" },
            "spec": { "nodeName": node },
            "status": { "phase": "Running" },
        })
    };
    let list = json!({ "metadata": {}, "items": nodes.iter().map(pod).collect::<Vec<_>>() });
    let shared = Arc::new((list, exec));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let shared = Arc::clone(&shared);
            thread::spawn(move || serve(stream, &shared.0, &shared.1));
        }
    });
    Ok(())
}

fn serve(
    mut stream: TcpStream,
    list: &Value,
    exec: &impl Fn(&str, &[String]) -> Exec,
) -> Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|it| it.split(' ').nth(1));
    let Some((pod, query)) = target.context("no request")?.split_once("/exec?") else {
        return respond(stream, 200, list);
    };
    let words = query
        .split('&')
        .filter_map(|it| it.strip_prefix("command="));
    let decode = |word: &str| {
        percent_decode_str(&word.replace('+', " "))
            .decode_utf8_lossy()
            .into()
    };
    let arguments: Vec<String> = words.skip(1).map(decode).collect();
    let output = match exec(pod.rsplit('/').next().unwrap_or_default(), &arguments) {
        Exec::Refused(code, message) => {
            let status =
                json!({ "kind": "Status", "status": "Failure", "code": code, "message": message });
            return respond(stream, code, &status);
        }
        Exec::Hangs => None,
        Exec::Ran(output) => Some(output),
    };
    let key = head
        .iter()
        .find_map(|it| it.strip_prefix("sec-websocket-key: "));
    write!(
        stream,
        "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-protocol: v5.channel.k8s.io\r\nsec-websocket-accept: {}\r\n\r\n",
        derive_accept_key(key.context("no key")?.as_bytes())
    )?;
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    if let Some(output) = output {
        let code = output.status.code().unwrap_or(137).to_string();
        let status = match &*code {
            "0" => json!({ "status": "Success" }),
            _ => {
                json!({ "status": "Failure", "details": { "causes": [{ "reason": "ExitCode", "message": code }] } })
            }
        };
        for (channel, bytes) in (1..).zip([output.stdout, output.stderr, status.to_string().into()])
        {
            for piece in bytes.chunks(32 << 10) {
                socket.send([&[channel], piece].concat().into())?;
            }
        }
    }
    loop {
        socket.read()?;
    }
}

fn respond(mut stream: TcpStream, status: u16, body: &Value) -> Result<()> {
    let response = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}");
    Ok(stream.write_all(response.as_bytes())?)
}
