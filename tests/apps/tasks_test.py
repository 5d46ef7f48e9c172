"""The tasks of `wick` besides classification: several labels, regression and segmentation."""

import json
import math
import random
import shutil

from files import read_safetensors
from harness import BIN, cpu_only, main, needs_mpi
from pictures import png, read_png, write_picture
from tool import ToolTest

CHANNELS = ("red", "green", "blue")


def card_of(run):
    return read_safetensors(run.path / "model.safetensors")[0]


def mean(values):
    values = list(values)
    return sum(values) / len(values)


class TaskTest(ToolTest):
    def assert_resumes(self, *flags):
        half = self.trained(*flags, "--max-steps", 3)
        resumed = self.wick(
            "train", "--resume", "--epochs", 2, "--hold-mb", 0, "--out", half.path, folder=half.path
        )
        self.succeeds(resumed)
        self.assertTrue(resumed.model_bytes() == self.trained(*flags).model_bytes(), "the weights differ")

    def assert_ranks_agree(self, *flags):
        flags = [*flags, "--sync-batch-norm", "--optimizer", "sgd", "--lr", 0.001, "--max-steps", 2]
        three, one = self.trained(*flags, "--batch-size", 2, "--nproc", 3), self.trained(*flags)
        self.assert_close(three.losses(), one.losses(), 1e-3)
        (shared,), (alone,) = (self.output("eval", one.path, "--nproc", ranks) for ranks in (3, 1))
        self.assert_close([shared["loss"]], [alone["loss"]], 1e-4)
        self.assertEqual(shared["total"], alone["total"])

    def page_of(self, run, *flags):
        path = self.new_path().with_suffix(".html")
        self.assertEqual(self.succeeds(self.wick("report", run.path, "--out", path, *flags)).stderr, "")
        return path.read_text()


class Tables(TaskTest):
    """Each picture has one colour. Its labels are its bright channels, and its numbers follow from two."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        draw = random.Random(0)
        cls.folder, cls.colours = cls.root / "colours", {}
        for number in range(30):
            colour = [
                draw.randint(170, 225) if number >> bit & 1 else draw.randint(30, 80) for bit in range(3)
            ]
            cls.colours[f"{number}.png"] = colour
            write_picture(cls.folder / f"{number}.png", colour, number)
        cls.labels = {
            name: [channel for channel, value in zip(CHANNELS, colour, strict=True) if value > 128]
            for name, colour in cls.colours.items()
        }
        cls.numbers_of = {
            name: (1000 + 10.5 * red, -blue / 1000) for name, (red, _, blue) in cls.colours.items()
        }

    def table(self, heading, row):
        path = self.new_path().with_suffix(".csv")
        path.write_text("\n".join([heading, *map(row, self.colours)]) + "\n")
        return ["--data", self.folder, "--labels", path]

    def lists(self, heading="file,tags"):
        table = self.table(heading, lambda name: f"{name},{' '.join(self.labels[name])}")
        return ["--task", "multi-label", *table]

    def measurements(self):
        table = self.table("file,grams,depth", lambda name: "{},{},{}".format(name, *self.numbers_of[name]))
        return ["--task", "regression", *table, "--label-column", "grams,depth"]

    def unseen(self, run):
        """The predictions for a new copy of each picture, and the score of those."""
        folder = self.new_path()
        for name, colour in self.colours.items():
            write_picture(folder / name, colour, f"new {name}")
        settings = run.description()["settings"]
        (score,) = self.output("eval", run.path, "--images", folder, "--labels", settings["labels"])
        return {
            line["file"].rpartition("/")[2]: line for line in self.output("predict", run.path, folder)
        }, score

    @cpu_only
    def test_it_learns_several_labels(self):
        # With only two pictures held out, training sees every combination of labels.
        run = self.learned(*self.lists(), "--epochs", 12, "--lr", 0.002, "--test-share", 0.05)
        self.assertIn("Found 3 labels: blue, green, red", run.stdout)
        self.assertEqual([card_of(run)[key] for key in ("task", "stretch")], ["multi-label", "true"])
        self.assertNotIn("stretch", card_of(self.trained(*self.lists(), "--resize", 24, "--epochs", 0)))
        predicted, score = self.unseen(run)
        for name, line in predicted.items():
            self.assertCountEqual([label["class"] for label in line["labels"]], self.labels[name])
        self.assertEqual([score[key] for key in ("f1", "all_right", "total")], [1, 1, 30])
        printed = self.succeeds(self.wick("predict", run.path, self.folder / "0.png", self.folder / "1.png"))
        self.assertRegex(printed.stdout, r"0.png: no label\n.*1.png: red \d+\.\d%\n")
        self.assertRegex(self.page_of(run), r"(?s)f1 1<.*Test figures.*precision.*Worst pictures")

    @cpu_only
    def test_the_figures_of_labels_follow_from_the_predictions(self):
        run = self.learned(*self.lists(), "--max-steps", 5)
        predicted, score = self.unseen(run)
        given = {name: {label["class"] for label in line["labels"]} for name, line in predicted.items()}
        for figures in score["classes"]:
            got = {name for name in given if figures["class"] in given[name]}
            has = {name for name in given if figures["class"] in self.labels[name]}
            self.assertAlmostEqual(figures["f1"], 2 * len(got & has) / (len(got) + len(has)))
            self.assertAlmostEqual(figures["precision"], len(got & has) / max(len(got), 1))
            self.assertAlmostEqual(figures["recall"], len(got & has) / len(has))
        self.assertTrue(0 < score["f1"] < 1, score)
        self.assertAlmostEqual(score["f1"], mean(figures["f1"] for figures in score["classes"]))
        self.assertAlmostEqual(
            score["all_right"], mean(given[name] == set(self.labels[name]) for name in given)
        )
        loss = mean(
            -math.log(
                guess["probability"] if guess["class"] in self.labels[name] else 1 - guess["probability"]
            )
            for name, line in predicted.items()
            for guess in line["top"]
        )
        self.assert_close([score["loss"]], [loss], 1e-4)

        picture = self.folder / "1.png"
        (line,) = self.output("predict", run.path, picture)
        chances = [guess["probability"] for guess in line["top"]]
        for count, threshold in enumerate([1, mean(chances[:2]), mean(chances[1:]), 0]):
            (line,) = self.output("predict", run.path, picture, "--threshold", threshold)
            self.assertEqual(line["labels"], line["top"][:count])

    @cpu_only
    def test_all_forms_of_a_table_of_labels_give_one_run(self):
        def ticks(yes, no, separator=","):
            order = sorted(CHANNELS)
            return self.table(
                separator.join(["file", *order]),
                lambda name: separator.join(
                    [name, *(yes if label in self.labels[name] else no for label in order)]
                ),
            )

        expected = self.trained(*self.lists(), "--epochs", 1).model_bytes()
        for table in (
            self.table("file,tags", lambda name: f'{name},"{self.labels[name]}"'),
            self.table("file;tags", lambda name: f"{name};{', '.join(self.labels[name])}"),
            self.table(
                "file,tag", lambda name: "\n".join(f"{name},{tag}" for tag in self.labels[name] or [""])
            ),
            self.table("file,tags,a,b", lambda name: f"{name},{'|'.join(self.labels[name])},True,False"),
            ticks("1.0", "0.0"),
            ticks("TRUE", "FALSE", ";"),
            ticks("x", ""),
            self.table("file,tags", lambda name: name + "," + "\xa0".join(self.labels[name])),
            ticks("1", "-1", "\t"),
        ):
            with self.subTest(table[-1].read_text()[:80]):
                self.assertTrue(
                    self.trained("--task", "multi-label", *table, "--epochs", 1).model_bytes() == expected
                )

    @cpu_only
    def test_it_estimates_numbers_in_their_own_units(self):
        run = self.learned(*self.measurements(), "--epochs", 12, "--lr", 0.001)
        predicted, score = self.unseen(run)
        for column, figures in enumerate(score["classes"]):
            truth = [self.numbers_of[name][column] for name in predicted]
            errors = [
                line["values"][figures["class"]] - value
                for line, value in zip(predicted.values(), truth, strict=True)
            ]
            squares = mean(error**2 for error in errors)
            r2 = 1 - squares / mean((value - mean(truth)) ** 2 for value in truth)
            expected = [mean(map(abs, errors)), math.sqrt(squares), r2]
            self.assert_close([figures[key] for key in ("mae", "rmse", "r2")], expected, 1e-3)
            self.assertGreater(r2, 0.8)
        (own,) = self.output("eval", run.path)
        capitals = self.table(
            "FILE,DEPTH,GRAMS", lambda name: "{0},{2},{1}".format(name, *self.numbers_of[name])
        )
        self.assertEqual(self.output("eval", run.path, *capitals), [own])
        stored = run.description()["result"]["test_metrics"]
        self.assert_close([own[key] for key in stored], list(stored.values()), 1e-3)
        self.assertEqual(self.page_of(run).count('r="3"/>'), 2 * own["total"])
        self.assertIn(
            f"r2 {stored['r2']:.4g}", self.succeeds(self.spawn([BIN / "wick", "runs", run.path])).stdout
        )

        more = self.trained(
            *self.measurements(), "--model", "cifar10_cnn", "--weights", run.path, "--limit-train", 8
        )
        self.assertEqual(card_of(more)["output_std"], card_of(run)["output_std"])

    @cpu_only
    def test_numbers_as_spreadsheets_write_them(self):
        def run_of(separator, write):
            table = self.table(
                f"file{separator}grams", lambda name: name + separator + write(self.numbers_of[name][0])
            )
            return self.start_training("--task", "regression", *table, "--epochs", 0)

        def german(value):
            return f"{value:,g}".translate(str.maketrans(",.", ".,"))

        expected = card_of(self.succeeds(run_of(",", str)))
        for form in ((";", german), (",", '"{:,g}"'.format), ("\t", "{:.5E}".format)):
            self.assertEqual(card_of(self.succeeds(run_of(*form))), expected)
        self.fails(run_of(",", '"{:,.0f}"'.format), "line 2", "decimals or thousands")
        self.fails(run_of(",", "{} g".format), "line 2", "isn't a number")
        self.fails(run_of(",", lambda value: str(value).replace(".", ",")), "line 2", "3 cells")

    @cpu_only
    def test_missing_and_doubtful_cells(self):
        def start(task, heading, cells, odd):
            table = self.table(heading, lambda name: f"{name},{odd if name == '3.png' else cells}")
            return self.start_training("--task", task, *table, "--epochs", 0)

        for case in (("regression", "file,a", "1.5", "NA"), ("multi-label", "file,a,b", "1,0", "1,")):
            run = self.succeeds(start(*case))
            self.assertRegex(run.stdout, r"(?s)Training set: 23 pictures.*1 row with a missing value.*line 5")
        self.fails(start("multi-label", "file,a,b", "1,0", "1,2"), "line 5", '"2" in column "b"')
        self.fails(start("multi-label", "file,a,b", "1,0", "1,-1"), "uncertain")
        self.fails(start("multi-label", "file,tags", "cat dog", "Cat"), '"cat" and "Cat"')
        self.fails(
            start("multi-label", "file,tags", "cat dog", "cat;dog"), '"cat dog" could be one label or several'
        )
        self.assertIn(
            "1 row without a picture",
            self.succeeds(start("multi-label", "file,a,b", "1,0", "0,1\nTotal,29,1")).stdout,
        )
        self.fails(start("regression", "file,a,b", "1,2", "3,4"), "--label-column")
        self.fails(start("regression", "file,a", "1", "2\n3.png,4"), "other values in line 6 than in line 5")
        self.fails(self.start_training(*self.lists()[2:]), "--task multi-label")
        self.fails(self.start_training("--task", "regression"), "no table")
        for flags in (["--augment", "mixup"], ["--label-smoothing", 0.1], ["--test-views", "flip"]):
            self.fails(self.start_training(*self.lists(), *flags), "only for classification", code=2)
        run = self.trained(*self.lists(), "--epochs", 0)
        other = self.table("file,tags", lambda name: f"{name},red pink")[-1]
        self.fails(self.wick("eval", run.path, "--labels", other), "doesn't suit the model", "pink")

    def test_they_resume_to_the_same_bytes(self):
        self.assert_resumes(*self.lists(), "--augment", "resized-crop,flip")
        self.assert_resumes(*self.measurements(), "--ema", 0.5)

    @cpu_only
    @needs_mpi
    def test_three_ranks_give_one_ranks_result(self):
        self.assert_ranks_agree(*self.lists())
        self.assert_ranks_agree(*self.measurements())


class Masks(TaskTest):
    """Each picture is dark, with a red box of class 1 and a green box of class 2."""

    SMALL = ("--model", "mobilenet_v3_small", "--image-size", 16)
    COLOURS = ((20, 20, 20), (220, 30, 30), (30, 220, 30))
    PALETTE = bytes([0, 0, 0, 128, 0, 0, 0, 128, 0]).ljust(765, b"\1") + bytes([224, 224, 192])

    @staticmethod
    def classes_of(number):
        """A picture's width, its height, and its pixels' classes."""
        draw = random.Random(number)
        width, height = draw.randint(20, 30), draw.randint(16, 24)
        boxes = [(draw.randrange(width - 9), draw.randrange(height - 9)) for _ in range(2)]
        inside = [
            [0 <= x - left < 10 and 0 <= y - top < 10 for left, top in boxes]
            for y in range(height)
            for x in range(width)
        ]
        return width, height, [2 if green else int(red) for red, green in inside]

    def folder(
        self,
        values=(0, 1, 2),
        *,
        first=0,
        count=15,
        names=("images/{}.png", "masks/{}.png"),
        void=None,
        **kind,
    ):
        """`void` is the value of each mask's first row."""
        root = self.new_path()
        for number in range(first, first + count):
            width, height, classes = self.classes_of(number)
            cells = [
                values[label] if void is None or at >= width else void for at, label in enumerate(classes)
            ]
            pixels = bytes(value for label in classes for value in self.COLOURS[label])
            mask = b"".join(cell if isinstance(cell, bytes) else bytes([cell]) for cell in cells)
            for name, content in zip(
                names, (png(width, height, pixels), png(width, height, mask, **kind)), strict=True
            ):
                (path := root / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        return root

    def checked(self, folder, *flags):
        return self.spawn([BIN / "wick", "data", folder, *self.SMALL, *flags])

    @cpu_only
    def test_it_learns_writes_and_scores_masks(self):
        kind = {"palette": self.PALETTE, "void": 255}
        flags = ["--data", self.folder(**kind), "--augment", "flip,shift", "--epochs", 12, "--lr", 0.01]
        run = self.trained(*self.SMALL, *flags, "--batch-size", 4)
        self.assertRegex(
            run.stdout, r"Found 3 classes in the masks: 0 .*, 1 .*, 2 .*The value 255 .* is ignored"
        )
        new, out = self.folder(first=100, count=4, **kind), self.new_path()
        lines = self.output("predict", run.path, new / "images", "--out", out)
        pairs = []
        for number, line in enumerate(lines, 100):
            width, height, classes = self.classes_of(number)
            self.assertEqual(line["mask"], str(out / f"{number}.png"))
            written = read_png(out / f"{number}.png")
            self.assertEqual(
                (written.width, written.height, written.palette[:9]), (width, height, self.PALETTE[:9])
            )
            self.assertAlmostEqual(line["shares"]["0"], written.pixels.count(0) / len(classes))
            pairs += list(zip(written.pixels, classes, strict=True))[width:]
        (score,) = self.output("eval", run.path, "--images", new)
        ious = [pairs.count((label, label)) / sum(label in pair for pair in pairs) for label in range(3)]
        self.assert_close([figures["iou"] for figures in score["classes"]], ious)
        self.assert_close(
            [score["iou"], score["pixel_accuracy"]], [mean(ious), mean(a == b for a, b in pairs)]
        )
        self.assertGreater(score["iou"], 0.7)
        self.assertEqual(self.page_of(run, "--pictures", 2).count("<img"), 2)

        self.fails(self.wick("predict", run.path, new / "images", "--out", out), "--overwrite")
        self.fails(
            self.wick("predict", run.path, new / "images", "--out", new / "images", "--overwrite"),
            "would replace",
        )
        self.fails(
            self.wick("predict", run.path, new / "images", new / "masks", "--out", self.new_path()),
            "would both",
        )
        self.fails(self.wick("eval", run.path, "--images", self.folder((0, 1, 7))), "doesn't suit the model")

    @cpu_only
    def test_masks_are_written_as_they_were_read(self):
        colours = (b"\0\0\0", b"\xff\xff\xff", b"\x80\0\x40")
        for values, classes in (((0, 255, 255), ["0", "255"]), (colours, ["0", "#800040", "255"])):
            folder = self.folder(values, count=5)
            run, out = self.trained(*self.SMALL, "--data", folder, "--epochs", 0), self.new_path()
            self.assertEqual(json.loads(card_of(run)["classes"]), classes)
            self.output("predict", run.path, folder / "images", "--out", out)
            # The model's own masks are all right only if they mean what it wrote.
            other = self.folder(first=50, count=2)
            self.output("predict", run.path, other / "images", "--out", other / "masks", "--overwrite")
            self.assertEqual(self.output("eval", run.path, "--images", other)[0]["pixel_accuracy"], 1)
            written = read_png(out / "0.png").pixels
            step = 3 if values is colours else 1
            self.assertIn(written[:step], [value if step == 3 else bytes([value]) for value in values])

    @cpu_only
    def test_kinds_of_masks(self):
        def found(values, *flags, **kind):
            printed = self.succeeds(self.checked(self.folder(values, count=5, **kind), *flags)).stdout
            return printed.splitlines()[0].removeprefix("Found ")

        plain = found((0, 1, 2))
        self.assertEqual(found((0, 1, 2), palette=bytes(9)), plain)
        self.assertEqual(found((2, 0, 1), palette=bytes([1, 1, 1, 2, 2, 2, 0, 0, 0])), plain)
        self.assertEqual(found((b"\0\0", b"\0\1", b"\0\2"), bits=16), plain)
        self.assertEqual(found((b"\0\0\0", b"\1\1\1", b"\2\2\2")), plain)
        self.assertRegex(found((0, 128, 255)), r"^3 classes.* 128 .* 255 \([^)]*\)$")
        self.assertRegex(found((0, 1, 255)), r"^2 classes.*value 255 .* is ignored")
        self.assertRegex(found((0, 1, 255), "--ignore-value", "none"), "^3 classes")
        self.assertRegex(found((0, 1, 2), "--ignore-value", 0), r"^2 classes in the masks: 1 .* 2 .*value 0 ")
        self.assertRegex(found((3, 250, 253), void=240), r"^2 classes.* 0 .* 255 .*blurred")
        self.fails(self.checked(self.folder((b"\0\0", b"\0\1", b"\1\2"), bits=16)), "has the value 258")
        self.fails(self.checked(self.folder((0, 0, 0))), "only 1 class")
        mixed = self.folder((0, 1, 1), count=3)
        shutil.copytree(self.folder((0, 255, 255), first=3, count=3), mixed, dirs_exist_ok=True)
        self.fails(self.checked(mixed), "some masks have 0 and 1")

    @cpu_only
    def test_layouts(self):
        for names in (
            ("{0}/images/{{}}.png", "{0}/labels/{{}}_mask.png"),
            ("images/{0}/{{}}.png", "annotations/{0}/{{}}.png"),
            ("{0}/{{}}.png", "{0}annot/{{}}.png"),
            ("{0}/img_{{}}.png", "{0}/mask_{{}}.png"),
        ):
            root = self.new_path()
            for first, (split, count) in enumerate((("train", 4), ("val", 3), ("test", 2))):
                part = self.folder(
                    first=10 * first, count=count, names=[name.format(split) for name in names]
                )
                shutil.copytree(part, root, dirs_exist_ok=True)
            printed = self.succeeds(self.checked(root, "--task", "segmentation")).stdout
            self.assertRegex(
                printed, r"Training set: 4 .*\nValidation set: 3 .*\nTest set: 2 .*\nRead 9 pictures"
            )
        apart = self.folder(names=("a/{}.png", "b/{}.png"))
        self.assertIn("Read 15", self.succeeds(self.checked(apart / "a", "--masks", apart / "b")).stdout)
        classes = self.folder(names=("no_mask/{}.png", "mask/{}.png"))
        self.assertIn("Found 2 classes: mask, no_mask", self.succeeds(self.checked(classes)).stdout)

    @cpu_only
    def test_masks_that_are_missing_or_dont_fit(self):
        folder = self.folder()
        (folder / "masks/0.png").rename(folder / "masks/other.png")
        (folder / "masks/1.png").write_bytes(png(3, 2, bytes(6)))
        flags = [*self.SMALL, "--data", folder, "--epochs", 0]
        self.fails(self.start_training(*flags), "masks/1.png is 3x2, but", "--skip-bad")
        run = self.trained(*flags, "--skip-bad")
        self.assertIn("skipped: ", run.stderr)
        self.assertRegex(
            run.stdout, r"(?s)Training set: 10 .*1 picture without a mask.*1 mask without a picture"
        )
        shutil.copy(folder / "masks/2.png", folder / "masks/2.bmp")
        self.fails(self.start_training(*flags), "could be", "2.bmp")
        self.fails(self.start_training("--data", folder), "thin_net can't segment", code=2)

    @cpu_only
    def test_the_encoder_comes_from_a_classifier_and_the_decoder_from_a_unet(self):
        def weights(run):
            return read_safetensors(run.path / "model.safetensors")[1]

        classifier = self.trained(*self.SMALL, "--epochs", 0, "--seed", 1)
        unet = self.trained(
            *self.SMALL,
            "--weights",
            classifier.path,
            "--data",
            self.folder(),
            "--freeze-body",
            "--max-steps",
            1,
        )
        body = {key: values for key, values in weights(classifier).items() if key.startswith("features")}
        first = weights(unet)
        self.assertTrue({key: first[f"unet.encoder.{key}"] for key in body} == body)
        flags = [
            "--weights",
            unet.path,
            "--data",
            self.folder((0, 255, 255), first=20),
            "--lr",
            0,
            "--freeze-body",
        ]
        second = weights(self.trained(*self.SMALL, *flags, "--weight-decay", 0, "--max-steps", 1))
        self.assertEqual(
            {key for key in first if first[key] != second[key]},
            {"unet.decoder.head.weight", "unet.decoder.head.bias"},
        )

    @cpu_only
    def test_it_resumes_to_the_same_bytes(self):
        self.assert_resumes(*self.SMALL, "--data", self.folder(void=255), "--augment", "resized-crop,rotate")

    @cpu_only
    @needs_mpi
    def test_three_ranks_give_one_ranks_result(self):
        self.assert_ranks_agree("--model", "resnet18", "--image-size", 16, "--data", self.folder(void=255))


if __name__ == "__main__":
    main()
