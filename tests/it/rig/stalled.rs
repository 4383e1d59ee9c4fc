//! Senders that stop halfway.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

/// By its number: before the request, in its headers, in its body, or in a chunk.
pub async fn stall(url: &str, source: &str, number: usize) -> TcpStream {
    let line = format!("POST /in/{source} HTTP/1.1\r\n");
    let start = match number % 4 {
        0 => String::new(),
        1 => format!("{line}X-Long: {}", "x".repeat(16_000)),
        2 => format!("{line}Content-Length: 5000000\r\n\r\n{}", " ".repeat(60_000)),
        _ => format!("{line}Transfer-Encoding: chunked\r\n\r\nfffff\r\n{}", " ".repeat(60_000)),
    };
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    let _ = tokio::time::timeout(Duration::from_secs(2), stream.write_all(start.as_bytes())).await;
    stream
}
