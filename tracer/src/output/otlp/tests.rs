use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};

use super::*;
use crate::event::{Origin, Source, Stop};
use crate::net::tests::{PATIENCE, serve};

fn exporter(address: std::net::SocketAddr) -> Otlp {
    let endpoint = parse_endpoint(&format!("http://{address}/")).unwrap();
    let headers = vec![parse_header("X-Tenant = a=b").unwrap()];
    Otlp::start(endpoint, headers, None, CmdlinePolicy::Masked).unwrap()
}

/// Sends an event, waits until it is done with, and says how many were lost.
fn export(otlp: &mut Otlp) -> u64 {
    let body = Body::Stop(Stop { kills: 3 });
    otlp.send(&Event::new(Origin::default(), Source::Ebpf, body));
    let start = Instant::now();
    while otlp.backlog.events.load(Relaxed) > 0 {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
    otlp.take_loss(false).map_or(0, |it| it.count)
}

#[test]
fn a_busy_receiver_gets_the_same_request_again_when_it_asks() {
    let answers = ["429 Busy\r\nretry-after: 2", "503 Away", "200 OK"];
    let (address, requests) = serve(answers.map(|it| (it, Vec::new())));
    let start = Instant::now();
    assert_eq!(export(&mut exporter(address)), 0);
    assert!(start.elapsed() >= Duration::from_secs(3));
    let requests: Vec<_> = requests.iter().collect();
    assert!(requests.iter().all(|it| *it == requests[0]));
    let (head, body) = &requests[0];
    assert!(
        head.starts_with("POST /v1/logs ") && head.contains("x-tenant: a=b\r\n"),
        "{head}"
    );
    let request = ExportLogsServiceRequest::decode(&body[..]).unwrap();
    assert_eq!(
        request.resource_logs[0].scope_logs[0].log_records[0].event_name,
        "oomwhy.stop"
    );
}

#[test]
fn a_refusal_is_a_loss_and_is_not_retried() {
    let partial = ExportLogsServiceResponse {
        partial_success: Some(ExportLogsPartialSuccess {
            rejected_log_records: 1,
            error_message: "too old".into(),
        }),
    };
    let (address, _) = serve([
        ("400 Bad", Vec::new()),
        ("500 Broken", Vec::new()),
        ("200 OK", partial.encode_to_vec()),
        ("200 OK", Vec::new()),
    ]);
    let mut otlp = exporter(address);
    assert_eq!([(); 4].map(|()| export(&mut otlp)), [1, 1, 1, 0]);
}

#[test]
fn an_endpoint_is_a_base_or_the_whole_url() {
    for text in [
        "https://a:4318",
        " https://a:4318/ ",
        "https://a:4318/v1/logs",
    ] {
        assert_eq!(parse_endpoint(text).unwrap(), "https://a:4318/v1/logs");
    }
    for text in [
        "",
        "a:4318",
        "grpc://a",
        "http://user:secret@a",
        "http://a?b",
    ] {
        assert!(parse_endpoint(text).is_err(), "{text}");
    }
}
