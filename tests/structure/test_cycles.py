"""No crate has a cycle between its top-level modules."""

import tempfile
import unittest
from pathlib import Path

from module_graph import find_cycle, module_graph

REPOSITORY = Path(__file__).resolve().parents[2]


def modules_in_cycle(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return set(find_cycle(Path(folder)))


class Cycles(unittest.TestCase):
    def test_no_crate_has_one(self):
        sources = [*REPOSITORY.glob("gateway/*/src"), REPOSITORY / "upstream-demo/src"]
        self.assertIn("clearance", module_graph(REPOSITORY / "gateway/proxy/src")["transport"])
        for source in sources:
            with self.subTest(crate=source.parent.name):
                self.assertEqual(" -> ".join(find_cycle(source)), "")

    def test_each_way_to_name_a_module_counts(self):
        for file, text in [
            ("b.rs", "use crate::a::A;"),
            ("b.rs", "use crate::{c::{C, D}, a::A};"),
            ("b.rs", "use crate::A;"),
            ("b.rs", "fn f() { super::a::g() }"),
            ("b/mod.rs", "use super::a;"),
            ("b/inner.rs", "use super::super::a::A;"),
        ]:
            with self.subTest(text):
                files = {"lib.rs": "pub use a::A;", "a.rs": "use crate::b::B;", file: text}
                self.assertEqual(modules_in_cycle(files), {"a", "b"})

    def test_comments_literals_and_siblings_do_not_count(self):
        inner = 'use super::a; // crate::a\nconst TEXT: &str = "crate::a";'
        files = {"lib.rs": "", "a.rs": "use crate::b::B;", "b/inner.rs": inner}
        self.assertEqual(modules_in_cycle(files), set())
