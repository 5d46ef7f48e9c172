"""`wick report`, and TensorBoard's scalars."""

import base64
import json
import shutil
import struct
from array import array
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder, tostring

from harness import BIN, main
from pictures import COLOURS, first_pixel, write_folder, write_picture
from tool import ToolTest


class Parser(HTMLParser):
    """Builds a tree, and insists that each element ends where it should."""

    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()
        self.handle_data = self.builder.data

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "img", "br"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag


def texts(page, path):
    return ["".join(element.itertext()) for element in page.iterfind(path)]


class Report(ToolTest):
    def report(self, *flags):
        out, parser = self.new_path().with_suffix(".html"), Parser()
        self.process = self.succeeds(self.wick("report", *flags, "--out", out))
        parser.feed(out.read_text(encoding="utf-8"))
        return parser.builder.close()

    def with_two_mistakes(self, names, file, *flags, out=None):
        """The test set's first class also holds a red picture and a greenish one."""
        data = self.new_path()
        write_folder(data / "train", names, 8)
        write_folder(data / "test", names, 3)
        write_picture(data / "test" / names[0] / file, COLOURS["red"])
        write_picture(data / "test" / names[0] / "unsure.png", (40, 160, 100))
        return self.learned("--data", data, *flags, out=out)

    def test_the_matrix_and_the_worst_mistakes(self):
        run = self.with_two_mistakes(list(COLOURS), "sure.png")
        page = self.report(run.path, "--pictures", 24)
        right = [f"{name} taken for {name}: 3" for name in COLOURS]
        self.assertCountEqual(
            texts(page, ".//rect/title"), [*right, "blue taken for green: 1", "blue taken for red: 1"]
        )
        self.assertIn("81.82%", texts(page, ".//td"))
        self.assertEqual(texts(page, ".//figcaption/b"), ["red", "green"])
        self.assertEqual(texts(page, ".//figcaption/small"), ["sure.png", "unsure.png"])
        content = base64.b64decode(
            page.find(".//img").get("src").removeprefix("data:image/png;base64,"), validate=True
        )
        self.assertEqual(first_pixel(content), COLOURS["red"])
        self.assertEqual(texts(self.report(run.path, "--pictures", 1), ".//figcaption/b"), ["red"])

    def test_a_page_has_no_picture_no_absolute_path_and_no_password(self):
        home = self.new_path() / "Some One"
        run = self.with_two_mistakes(
            list(COLOURS), "sure.png", "--tag", f"notes={home}/notes", out=home / "a"
        )
        record = run.description()
        data = record["settings"]["data"]
        record["settings"]["mirror"] = "http://me:secret@mirror"  # As earlier releases stored it.
        record["command"] += ["--mirror", "http://me:secret@mirror"]
        record["failure"] = f"can't write {run.path}/model.safetensors, or read {self.root}/other/file"
        (run.path / "run.json").write_text(json.dumps(record))
        twin = shutil.copytree(run.path, home / "again/a")

        scored, unscored = self.report(run.path, twin), self.report(run.path, "--data", home / "absent")
        self.assertEqual(texts(scored, ".//h2"), ["a", "a (2)"])
        self.assertEqual(
            texts(scored, ".//figcaption/small")[0], f"{data.rpartition('/')[2]}/test/blue/sure.png"
        )
        self.assertIn("can't write a/model.safetensors, or read other/file", texts(scored, ".//p"))
        self.assertIn("The mistakes are left out", texts(unscored, ".//h3"))
        for page in (scored, unscored):
            self.assertNotRegex(tostring(page, "unicode"), f"<img|secret|One|{self.root.name}|{BIN}")

    def test_names_tags_and_paths_stay_text(self):
        odd = "\"'><script>{0}&amp;<!--"
        names = [f"a{odd}", "b<img src=x>", b"c\xff\x1b"]
        run = self.with_two_mistakes(names, f"{odd}.png", "--tag", f"{odd}=</td>{odd}", out=self.root / odd)
        page = self.report(run.path, "--pictures", 24)
        plain = self.report(
            self.with_two_mistakes(list(COLOURS), "0a.png", "--tag", "a=b").path, "--pictures", 24
        )
        self.assertEqual(
            *([(element.tag, element.keys()) for element in tree.iter()] for tree in (page, plain))
        )
        self.assertEqual(texts(page, ".//h2"), [odd])
        self.assertIn(f"{odd}=</td>{odd}", texts(page, ".//span"))
        self.assertIn(f"a{odd} taken for c\ufffd\\x1b: 1", texts(page, ".//rect/title"))
        self.assertTrue(page.find(".//img").get("alt").endswith(f"/a{odd}/{odd}.png"))
        for element in page.iter():
            self.assertNotIn(element.tag, ("script", "link", "iframe"))
            self.assertRegex(element.get("src") or element.get("href") or "#", "^(data:|#)")

    def test_the_curves_of_a_sweep_are_its_records(self):
        sweep = self.trained("--lr", "0.001,0.01")
        page = self.report(sweep.path, sweep.path / "batch6-lr0.01", "--curves-only")
        self.assertEqual((len(texts(page, ".//h2")), texts(page, ".//rect")), (2, []))
        chart = page.find(".//svg[@aria-label='Training loss']")
        ticks = {
            float(text.text): float(text.get("y")) for text in chart.iterfind("text[@text-anchor='end']")
        }
        low, high = min(ticks), max(ticks)
        self.assertEqual(len(chart.findall(".//polyline")), 2)
        for line in chart.iter("polyline"):
            sweep.path = self.root / line.findtext("title")
            for point, loss in zip(line.get("points").split(), sweep.losses(), strict=True):
                height = ticks[low] + (loss - low) / (high - low) * (ticks[high] - ticks[low])
                self.assertAlmostEqual(float(point.split(",")[1]), height, delta=0.2)

    def test_a_run_far_from_its_data(self):
        data = write_folder(self.new_path())
        run, moved = self.trained("--data", data), shutil.move(data, self.new_path())
        page = self.report(run.path)
        self.assertIn("The mistakes are left out", texts(page, ".//h3"))
        self.assertIn(str(data), self.process.stderr)
        self.assertTrue(page.findall(".//polyline"))
        self.assertIn("Confusion matrix", texts(self.report(run.path, "--data", moved), ".//h3"))

    def test_a_run_that_diverged_and_records_that_are_damaged(self):
        run = self.fails(self.start("cifar10-cnn", "--lr", 1e30, "--limit-train", 200), "not finite")
        with (run.path / "metrics.jsonl").open("a") as metrics:
            metrics.write('{"event":"step"}\n{"event":"st')
        page = self.report(run.path)
        self.assertIn("left out 1 lines", self.process.stderr)
        self.assertIn("no result yet", texts(page, ".//td"))
        self.assertRegex(page.find(".//polyline").get("points"), r"^[\d.]+,[\d.]+ $")

    def test_records_that_an_editor_has_saved(self):
        def curves(folder):
            page = self.report(folder, "--curves-only")
            self.assertEqual(self.process.stderr, "")
            return [line.get("points") for line in page.iter("polyline")]

        half, whole = self.train("tiny", "--epochs", 1), self.train("tiny")
        expected, lines = curves(half.path), (half.path / "metrics.jsonl").read_bytes().splitlines()
        for text in (
            b"\r".join(lines) + b"\r",
            b"\n".join(lines),
            b"\xef\xbb\xbf" + b"\r\n".join([*lines, b" \t", b""]),
        ):
            out = shutil.copytree(half.path, self.new_path())
            (out / "metrics.jsonl").write_bytes(text)
            self.assertEqual(curves(out), expected)
            self.assert_same_run(self.train("tiny", "--resume", out=out), whole)

    def test_mistakes(self):
        self.fails(self.wick("report", self.data), "there is no run in")
        self.fails(self.wick("report", "absent"), "absent isn't a folder")
        self.fails(self.wick("report", "--out", "run.json"), ".html", code=2)


def masked_checksum(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def fields(message):
    """Of a Protocol Buffers message: each one's number and value."""
    rest = iter(message)

    def varint():
        byte = next(rest)
        return byte if byte < 128 else byte - 128 + (varint() << 7)

    for key in rest:
        kind = key & 7
        if kind == 0:
            yield key >> 3, varint()
        else:
            content = bytes(next(rest) for _ in range({1: 8, 5: 4}.get(kind) or varint()))
            yield key >> 3, content if kind == 2 else array("d" if kind == 1 else "f", content)[0]


class TensorBoard(ToolTest):
    def check_scalars(self, run):
        """They are the records of metrics.jsonl. Returns the file."""
        *older, path = sorted(run.path.glob("events.out.tfevents.*.wick"))
        self.assertIn([file.stat().st_size for file in older], ([], [0]))
        content, events = path.read_bytes(), []
        while content:
            end = 12 + int.from_bytes(content[:8], "little")
            self.assertEqual(content[8:12], masked_checksum(content[:8]))
            self.assertEqual(content[end : end + 4], masked_checksum(content[12:end]))
            events.append(dict(fields(content[12:end])))
            content = content[end + 4 :]
        self.assertEqual((events[0][3], list(fields(events[1][7]))), (b"brain.Event:2", [(1, 1)]))

        for event, record in zip(events[2:], run.records(), strict=True):
            if record["event"] == "step":
                expected = {"step/loss": record["loss"], "step/accuracy": record["accuracy"]}
            else:
                expected = {"train/lr": record["lr"]}
                for split in ("train", "test"):
                    expected[f"{split}/loss"] = record[f"{split}_loss"]
                    expected[f"{split}/accuracy"] = record[f"{split}_correct"] / record[f"{split}_total"]
            values = (dict(fields(value)) for _, value in fields(event[5]))
            rounded = {tag: array("f", [value])[0] for tag, value in expected.items()}
            self.assertEqual({value[1].decode(): value[2] for value in values}, rounded)
            self.assertEqual(event[2], record["step"])
            self.assertAlmostEqual(event[1], path.stat().st_mtime, delta=600)
        return path

    def test_a_run_and_its_resume(self):
        flags = ["--limit-train", 200, "--batch-size", 2, "--log-interval", 10]
        run = self.train("tiny", *flags, "--max-steps", 135)
        first = self.check_scalars(run)
        theirs = run.path / "events.out.tfevents.1.host"
        theirs.touch()
        second = self.check_scalars(self.train("tiny", *flags, "--resume", out=run.path))
        self.assertEqual([epoch["step"] for epoch in run.records("epoch")], [100, 200])
        self.assertGreater(second.name, first.name)
        self.assertTrue(first.exists() and theirs.exists())
        self.check_scalars(self.train("tiny", *flags, "--epochs", 1, "--overwrite", out=run.path))


if __name__ == "__main__":
    main()
