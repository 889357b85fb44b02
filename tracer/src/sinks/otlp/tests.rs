use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};

use prost::Message;

use super::sink::Otlp;
use super::*;
use crate::delivery::Outgoing;
use crate::delivery::network::tests::{PATIENCE, serve};
use crate::event::{Body, Event, Origin, Source, Stop};

fn exporter(address: std::net::SocketAddr) -> Otlp {
    let endpoint = parse_endpoint(&format!("http://{address}/")).unwrap();
    let headers = vec![parse_header("X-Tenant = a=b%20").unwrap()];
    Otlp::start(Options {
        receiver: Receiver::at(endpoint).with_headers(headers),
        cluster_name: None,
    })
    .unwrap()
}

/// Sends an event, waits until it is done with, and says how many were lost.
fn export(otlp: &mut Otlp) -> u64 {
    let body = Body::Stop(Stop { kills: 3 });
    otlp.send(&Outgoing::new(Event::new(
        Origin::default(),
        Source::Ebpf,
        body,
    )));
    assert!(otlp.requests.wait_until_empty(PATIENCE));
    otlp.take_loss().map_or(0, |loss| loss.count)
}

#[test]
fn a_busy_receiver_gets_the_same_request_again_when_it_asks() {
    let answers = ["429 Busy\r\nretry-after: 2", "503 Away", "200 OK"];
    let (address, requests) = serve(answers.map(|status| (status, Vec::new())));
    let start = Instant::now();
    assert_eq!(export(&mut exporter(address)), 0);
    assert!(start.elapsed() >= Duration::from_secs(3));
    let requests: Vec<_> = requests.iter().collect();
    assert!(requests.iter().all(|request| *request == requests[0]));
    let (head, body) = &requests[0];
    assert!(
        head.starts_with("POST /v1/logs ") && head.contains("x-tenant: a=b%20\r\n"),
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

/// Each variable is given without its prefix.
fn by_variables(settings: &[(&str, &str)]) -> Result<Receiver> {
    variables::receiver(None, |name| {
        let setting = name.strip_prefix("OTEL_EXPORTER_OTLP_")?;
        let (_, value) = settings.iter().find(|(known, _)| *known == setting)?;
        Some((*value).into())
    })
}

#[test]
fn the_standard_variables_shape_the_request() {
    let (address, requests) = serve([("200 OK", Vec::new())]);
    let receiver = by_variables(&[
        ("ENDPOINT", &format!("http://{address}/base/")),
        ("HEADERS", "x-general=1"),
        (
            "LOGS_HEADERS",
            "Authorization=Basic%20YQ==, x-list=a%2Cb+c,x-tenant=old,",
        ),
        ("COMPRESSION", "gzip"),
        ("PROTOCOL", "grpc"),
        ("LOGS_PROTOCOL", "http/protobuf"),
    ]);
    let receiver = receiver
        .unwrap()
        .with_headers(vec![parse_header("X-Tenant=new").unwrap()]);
    let mut otlp = Otlp::start(Options {
        receiver,
        cluster_name: None,
    })
    .unwrap();
    assert_eq!(export(&mut otlp), 0);

    let (head, body) = requests.recv().unwrap();
    for line in [
        "POST /base/v1/logs HTTP/1.1",
        "authorization: Basic YQ==",
        "x-list: a,b+c",
        "x-tenant: new",
        "content-encoding: gzip",
    ] {
        assert!(head.lines().any(|sent| sent == line), "{head}");
    }
    assert!(
        !head.contains("x-general") && !head.contains("old"),
        "{head}"
    );
    let mut plain = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&body[..]), &mut plain).unwrap();
    assert_eq!(
        ExportLogsServiceRequest::decode(&plain[..])
            .unwrap()
            .resource_logs
            .len(),
        1
    );
}

#[test]
fn the_endpoint_for_logs_is_used_as_it_is() {
    let url = |settings| by_variables(settings).unwrap().url;
    assert_eq!(url(&[("ENDPOINT", "")]), "http://localhost:4318/v1/logs");
    assert_eq!(
        url(&[
            ("ENDPOINT", "http://a"),
            ("LOGS_ENDPOINT", "https://b/in?k=1")
        ]),
        "https://b/in?k=1"
    );
}

#[test]
fn a_wrong_variable_is_named_and_not_quoted() {
    for (setting, value) in [
        ("ENDPOINT", "http://user:secret@a"),
        ("ENDPOINT", "http://a?secret"),
        ("LOGS_ENDPOINT", "secret:4317"),
        ("HEADERS", "secret"),
        ("HEADERS", "a=secret%0D%0Ab"),
        ("PROTOCOL", "grpc"),
        ("COMPRESSION", "zstd"),
        ("TIMEOUT", "10s"),
        ("CLIENT_KEY", "/key.pem"),
    ] {
        let error = format!("{:#}", by_variables(&[(setting, value)]).err().unwrap());
        assert!(
            error.contains(&format!("OTLP_{setting}")) && !error.contains("secret"),
            "{error}"
        );
    }
}
