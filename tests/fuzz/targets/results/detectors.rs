//! All the detectors, and what each promises of its ranges.

use std::ops::Range;

use mcp_pep_policy::detect::Detector;

/// Returns every detector's matches. Those of one detector must be in order, apart, not empty and
/// on character boundaries.
pub fn find_all(text: &str, key: Option<&str>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for detector in Detector::ALL {
        let earlier = found.len();
        detector.find(text, key, &mut found);
        let mut end = 0;
        for range in &found[earlier..] {
            assert!(end <= range.start, "{detector:?} {range:?}");
            assert!(!range.is_empty(), "{detector:?} {range:?}");
            assert!(text.get(range.clone()).is_some(), "{detector:?} {range:?}");
            end = range.end;
        }
    }
    found
}
