//! Detecting changes to a file.

use std::fs;
use std::os::unix::fs::symlink;

use mcp_pep_common::file_stamp::FileStamp;

#[test]
fn a_stamp_changes_when_the_file_is_written_or_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    assert_eq!(FileStamp::of(&path), None);

    fs::write(&path, "one").unwrap();
    let first = FileStamp::of(&path);
    assert_eq!(FileStamp::of(&path), first);

    fs::write(&path, "three").unwrap();
    let second = FileStamp::of(&path);
    assert_ne!(second, first);

    let replacement = dir.path().join("replacement");
    fs::write(&replacement, "three").unwrap();
    fs::rename(&replacement, &path).unwrap();
    assert_ne!(FileStamp::of(&path), second);
}

#[test]
fn a_symlink_has_the_stamp_of_its_target() {
    let dir = tempfile::tempdir().unwrap();
    let target = dir.path().join("target");
    let link = dir.path().join("link");
    fs::write(&target, "text").unwrap();
    symlink(&target, &link).unwrap();
    assert_eq!(
        FileStamp::of(&link).unwrap(),
        FileStamp::of(&target).unwrap()
    );
}
