//! Runs the message readers over a long text in overlapping windows.
//!
//! Windows overlap, so that messages on both sides of an edge still make one answer. That is given
//! out by the window in whose own part its leading message lies.

use super::answer::message_of;
use super::excerpts::{Anchors, CONTEXT, end_of_line, start_of_line};
use super::merge::merge;
use crate::incident::Incident;
use crate::platforms::Platforms;
use crate::sources::kernel_log::{Calendar, origin_of};
use crate::sources::messages::{
    Message, MessageReader, NEAR, Text, add_workflow_setting, weigh_sigkill,
};

const OWN_PART: usize = 6 * NEAR;
/// All of a window's messages are held at once. With more anchors than this, it is made smaller.
const MAX_ANCHORS: usize = 2048;

pub struct Windows<'a> {
    readers: &'a [MessageReader],
    anchors: &'a Anchors,
    platforms: &'a Platforms,
    calendar: &'a Calendar,
    text: String,
    /// Where the next window's own part starts.
    done: usize,
    /// What the kernel's parser has found in the text.
    reports: Vec<Message>,
}

impl<'a> Windows<'a> {
    pub fn new(
        readers: &'a [MessageReader],
        anchors: &'a Anchors,
        platforms: &'a Platforms,
        calendar: &'a Calendar,
    ) -> Self {
        Self {
            readers,
            anchors,
            platforms,
            calendar,
            text: String::new(),
            done: 0,
            reports: Vec::new(),
        }
    }

    pub fn push(&mut self, lines: &str) {
        self.text.push_str(lines);
    }

    /// The parser is sure of a report only some lines after it, so its place is looked up.
    pub fn add_report(&mut self, mut incident: Incident) {
        let start = self
            .reports
            .last()
            .map_or(self.done, |last| last.at.max(self.done));
        let pid = incident.victims.first().and_then(|victim| victim.facts.pid);
        let words = pid.map_or("Mem-Info".into(), |pid| format!("process {pid}"));
        let offset = memchr::memmem::find(&self.text.as_bytes()[start..], words.as_bytes());
        self.platforms.attribute(&mut incident);
        (self.reports).push(message_of(incident, start + offset.unwrap_or(0)));
    }

    /// The answers of the next window, once all that its readers may look at has come.
    pub fn next(&mut self, is_end: bool) -> Option<Vec<Message>> {
        let left = self.text.len() - self.done;
        if left < OWN_PART + CONTEXT && !is_end || self.text.is_empty() && self.reports.is_empty() {
            return None;
        }
        let line_after = |at| end_of_line(self.text.as_bytes(), at);
        let (mut end, mut window) = self.window(OWN_PART, line_after);
        if self.is_crowded(window) {
            // Not at the end of a line, since one line may have thousands of messages.
            (end, window) = self.window(NEAR / 2, |at| self.text.floor_char_boundary(at));
        }
        let whole = window.whole();

        let mut answers = merge(self.reports.clone(), self.read(window));
        answers.retain(|answer| (self.done..end).contains(&answer.at));
        let answers = answers.into_iter().map(|mut answer| {
            if answer.may_be_for_memory() {
                answer = weigh_sigkill(whole, answer);
            }
            add_workflow_setting(whole, &mut answer);
            answer
        });
        let answers = answers.collect();
        if end == usize::MAX {
            *self = Self::new(self.readers, self.anchors, self.platforms, self.calendar);
        } else {
            self.move_to(end);
        }
        Some(answers)
    }

    /// Where its own part ends, which for the last is never, and all that its readers get.
    fn window(&self, own_part: usize, edge: impl Fn(usize) -> usize) -> (usize, Text<'_>) {
        let end = if self.text.len() - self.done <= own_part {
            usize::MAX
        } else {
            edge(self.done + own_part)
        };
        let (start, margin) = (
            self.done.saturating_sub(NEAR),
            edge(end.saturating_add(NEAR)),
        );
        (end, Text::new(&self.text).part(start, margin))
    }

    fn is_crowded(&self, window: Text) -> bool {
        let mut rest = window.as_str().as_bytes();
        let mut anchors = std::iter::from_fn(|| {
            rest = &rest[self.anchors.find(rest)? + 1..];
            Some(())
        });
        anchors.nth(MAX_ANCHORS).is_some()
    }

    /// What each reader finds.
    fn read(&self, window: Text) -> Vec<Vec<Message>> {
        let (lines, window) = self.around_anchors(window);
        let has = |anchor: &&str| lines.contains(anchor);
        let readers = self
            .readers
            .iter()
            .filter(|reader| reader.anchors.iter().any(has));
        let mut found: Vec<_> = readers.map(|reader| (reader.read)(window)).collect();
        for message in found.iter_mut().flatten() {
            let logged = origin_of(window.line_at(message.at), self.calendar);
            let origin = &mut message.incident.origin;
            origin.node = origin.node.take().or(logged.node);
            if origin.time.is_none() {
                (origin.time, origin.log_time) = (logged.time, logged.log_time);
            }
            if message
                .victim()
                .is_some_and(|victim| victim.cgroup.is_some())
            {
                self.platforms.attribute(&mut message.incident);
            }
        }
        found
    }

    /// The lines that have an anchor, and the part of the window in which their messages can lie.
    fn around_anchors<'t>(&self, window: Text<'t>) -> (String, Text<'t>) {
        const REACH: usize = NEAR / 4;
        let (text, offset) = (window.as_str(), window.start());
        let (mut lines, mut first, mut done) = (String::new(), None, 0);
        while let Some(at) = self.anchors.find(&text.as_bytes()[done..]) {
            let start = start_of_line(text.as_bytes(), done + at);
            done = end_of_line(text.as_bytes(), done + at);
            lines.push_str(&text[start..done]);
            first.get_or_insert(start);
        }
        let start = start_of_line(text.as_bytes(), first.unwrap_or(0).saturating_sub(REACH));
        let end = end_of_line(text.as_bytes(), done + REACH);
        (lines, window.part(offset + start, offset + end))
    }

    fn move_to(&mut self, done: usize) {
        let dropped = match done.checked_sub(CONTEXT) {
            Some(at) => end_of_line(self.text.as_bytes(), at).min(done),
            None => 0,
        };
        self.text.drain(..dropped);
        self.reports
            .retain(|report| report.at >= dropped.max(done.saturating_sub(NEAR)));
        for report in &mut self.reports {
            report.at -= dropped;
        }
        self.done = done - dropped;
    }
}
