//! `--open` serves one file, under one path, on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;

use rankfold_tests::{Launch, Run, Running, tool};

use super::script::chain;

/// The server, the port that its ssh line forwards to, and the path in its link.
fn serve(run: &Run) -> (Running, u16, String) {
    let mut server = tool("rankfold-report").arg(&run.path).arg("--open").start();
    server.wait_for("ssh -N -L 9001:127.0.0.1:", 1);
    server.wait_for("/trace.pftrace\n", 1);
    let word_after = |start: &str| {
        server.stdout().split_once(start).unwrap().1.split_whitespace().next().unwrap().to_owned()
    };
    let port = word_after("-L 9001:127.0.0.1:").parse().unwrap();
    let path = word_after("https://ui.perfetto.dev/#!/?url=http://127.0.0.1:9001");
    (server, port, path)
}

fn fetch(port: u16, method: &str, path: &str) -> (String, Vec<u8>) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(stream, "{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n").unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    let body = reply.split_off(reply.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(reply).unwrap(), body)
}

#[test]
fn serves_the_trace_and_nothing_else() {
    let run = chain(2);
    let (_first, port, path) = serve(&run);
    let (head, body) = fetch(port, "GET", &path);
    assert!(
        head.starts_with("HTTP/1.1 200")
            && head.contains("Access-Control-Allow-Origin: https://ui.perfetto.dev")
    );
    assert_eq!(body, std::fs::read(run.trace()).unwrap());

    let (second, other_port, other_path) = serve(&run);
    assert!(other_port != port && second.stdout().contains("Port 9001 is taken"));
    for wrong in ["/", "/trace.pftrace", &other_path, &path.replace("trace.pftrace", "profile.json")] {
        assert!(fetch(port, "GET", wrong).0.starts_with("HTTP/1.1 404"), "{wrong}");
    }
    assert!(fetch(port, "PUT", &path).0.starts_with("HTTP/1.1 404"));
}
