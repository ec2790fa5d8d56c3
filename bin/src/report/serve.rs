//! Serves one trace on loopback for ui.perfetto.dev.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::{Context, anyhow};
use rankfold_profile::text::shell_argument;
use rankfold_rank_file::run::TRACE_FILE;
use tiny_http::{Header, Method, Request, Response, Server};

const VIEWER: &str = "https://ui.perfetto.dev";
/// The viewer's content security policy lets it fetch from this local port alone.
const VIEWER_PORT: u16 = 9001;

/// Serves the timeline of `run`, or the one beside a profile.json, until the process is interrupted.
pub fn timeline(run: &Path) -> anyhow::Result<()> {
    let trace = if run.is_file() { run.with_file_name(TRACE_FILE) } else { run.join(TRACE_FILE) };
    File::open(&trace).with_context(|| {
        format!(
            "cannot read {}. Give --open a run's directory, and fold it with rankfold-merge",
            trace.display()
        )
    })?;
    // Every user of a login node can reach its loopback, so the path is the password.
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot get random numbers: {error}"))?;
    let url_path = format!("/{:032x}/{TRACE_FILE}", u128::from_ne_bytes(secret));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, VIEWER_PORT))
        .or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .context("cannot listen on 127.0.0.1. Copy the trace to your own machine and open it there")?;
    announce(&trace, listener.local_addr()?.port(), &url_path);
    let server = Server::from_listener(listener, None).map_err(|error| anyhow!(error))?;
    for request in server.incoming_requests() {
        let trace = (request.url() == url_path).then(|| trace.clone());
        // A client that stops reading must not hold up the others.
        std::thread::spawn(move || answer(request, trace.as_deref()));
    }
    Ok(())
}

fn announce(trace: &Path, port: u16, url_path: &str) {
    let host = shell_argument(gethostname::gethostname().as_ref());
    let forward = format!("  ssh -N -L {VIEWER_PORT}:127.0.0.1:{port} {host}");
    let link = format!("  {VIEWER}/#!/?url=http://127.0.0.1:{VIEWER_PORT}{url_path}");
    let steps = if port == VIEWER_PORT {
        format!(
            "Open this link:\n{link}\nIf your browser is on another machine, run this there first:\n{forward}"
        )
    } else {
        format!(
            "Port {VIEWER_PORT} is taken here, so the link works only from another machine. Run this there:\n\
             {forward}\nThen open this link:\n{link}"
        )
    };
    anstream::println!("Serving {} until you press Ctrl-C.\n{steps}", shell_argument(trace));
}

fn answer(request: Request, trace: Option<&Path>) -> std::io::Result<()> {
    let mut response = match (trace.map(File::open), request.method()) {
        (Some(Ok(file)), Method::Get | Method::Head) => {
            // With a length in place of chunks, the viewer can show its progress.
            Response::from_file(file).with_chunked_threshold(usize::MAX).boxed()
        }
        (Some(_), Method::Options) => Response::empty(204).boxed(),
        _ => return request.respond(Response::empty(404)),
    };
    let headers = [
        ("Access-Control-Allow-Origin", VIEWER),
        ("Access-Control-Allow-Private-Network", "true"),
        ("Cache-Control", "no-store"),
        ("Content-Type", "application/octet-stream"),
    ];
    for header in headers.into_iter().flat_map(|(name, value)| Header::from_bytes(name, value)) {
        response.add_header(header);
    }
    request.respond(response)
}
