//! The queue in front of standard output and error.

use std::io::{self, Read};

use mcp_pep_common::output_queue::OutputQueue;

#[test]
fn writes_arrive_in_order() {
    let (mut reader, writer) = io::pipe().unwrap();
    let queue = OutputQueue::start("test-output", writer).unwrap();
    assert!(queue.offer(b"one\n"));
    assert!(queue.offer(b"two\n"));
    drop(queue);

    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert_eq!(text, "one\ntwo\n");
}

#[test]
fn a_stalled_reader_loses_whole_writes_and_blocks_nobody() {
    let (mut reader, writer) = io::pipe().unwrap();
    let queue = OutputQueue::start("test-output", writer).unwrap();
    let line = [b'x'; 1024];
    let accepted = (0..10_000).filter(|_| queue.offer(&line)).count();
    assert!((4096..10_000).contains(&accepted), "{accepted}");
    drop(queue);

    let received = io::copy(&mut reader, &mut io::sink()).unwrap();
    assert_eq!(received as usize, accepted * line.len());
}
