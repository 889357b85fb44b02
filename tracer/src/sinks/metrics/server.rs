//! Just enough HTTP, in bounded memory whatever the clients do.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::state::SharedState;

/// The oldest gives way to one more, so that idle clients can't shut out the kubelet's probe.
const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const CONNECTION_WAIT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const TEXT: HeaderValue = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");

pub async fn serve(listener: TcpListener, state: SharedState) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(answer(stream, state.clone())));
        tokio::task::yield_now().await;
    }
}

async fn answer(stream: TcpStream, state: SharedState) {
    let service = service_fn(|request: Request<_>| {
        let (status, text) = state.answer(request.uri().path());
        let mut response = Response::new(text);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, TEXT);
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES);
    // A client's failure is its own.
    let _ = tokio::time::timeout(
        CONNECTION_WAIT,
        http.serve_connection(TokioIo::new(stream), service),
    )
    .await;
}
