"""`wick predict`, `wick eval` and `wick convert`."""

import math
import os
import shutil
import zipfile

from files import TEST_COUNT, samples, split_safetensors, write_safetensors
from harness import APPS, cpu_only, main, needs_mpi
from pictures import COLOURS, png, write_folder, write_picture
from tool import ToolTest


class Predict(ToolTest):
    def test_it_labels_new_pictures_from_the_runs_folder_alone(self):
        data = write_folder(self.new_path(), ['blü, "e"', "gr\neen", "red"])
        run = self.learned("--data", data)
        shutil.rmtree(data)
        files = [
            write_picture(self.root / f"[new]/{name}, 1.png", colour) for name, colour in COLOURS.items()
        ]

        lines = self.output("predict", run.path, "[new]", files[0], "--top", 9, "--batch-size", 2)
        self.assertEqual(
            [line["file"] for line in lines], [*(f"[new]/{f.name}" for f in files), str(files[0])]
        )
        self.assertEqual([line["top"][0]["class"] for line in lines[:3]], ['blü, "e"', "gr\neen", "red"])
        self.assertEqual([line["top"][0]["index"] for line in lines], [0, 1, 2, 0])
        for line in lines:
            shares = [guess["probability"] for guess in line["top"]]
            self.assertEqual(shares, sorted(shares, reverse=True))
            self.assertAlmostEqual(sum(shares), 1, places=5)
        text = self.succeeds(self.wick("predict", run.path, files[1], "--top", 1)).stdout
        self.assertEqual(text, f"{files[1]}: gr\\x0aeen {100 * lines[1]['top'][0]['probability']:.1f}%\n")

    @cpu_only
    def test_each_apps_run_gives_its_own_test_loss(self):
        for app in APPS:
            with self.subTest(app):
                run, files, labels = self.train(app, "--max-steps", 2), [], []
                grey = app == "mnist"
                for label, pixels in samples(10, *((784, 1) if grey else (3072, 3))):
                    rgb = bytes(value for at in range(1024) for value in pixels[at::1024])
                    files.append(self.new_path())
                    files[-1].write_bytes(png(28, 28, pixels) if grey else png(32, 32, rgb))
                    labels.append(label)
                lines = self.output("predict", run.path, *files, "--top", 100)
                losses = [
                    -math.log(guess["probability"])
                    for line, label in zip(lines, labels, strict=True)
                    for guess in line["top"]
                    if guess["index"] == label
                ]
                (scored,), result = self.output("eval", run.path), run.description()["result"]
                self.assert_close([sum(losses) / 10, scored["loss"]], [result["test_loss"]] * 2, 1e-4)
                self.assertEqual((scored["correct"], scored["total"]), (result["test_correct"], 10))

    @cpu_only
    def test_a_bad_picture_is_named_and_the_others_are_labelled(self):
        run, good = self.trained("--epochs", 0), self.pictures / "red/0.png"
        failed = self.wick("predict", run.path, "absent.png", good, run.path / "run.json")
        self.assertEqual(failed.wait(), 1)
        self.assertRegex(failed.stdout, rf"\A{good}: .*\n\Z")
        for message, part in zip(
            failed.messages(), ["absent.png", "run.json", "2 of 3 pictures"], strict=True
        ):
            self.assertIn(part, message)

    @cpu_only
    def test_mistakes(self):
        run = self.trained("--epochs", 0)
        self.fails(self.wick("predict", run.path), "some pictures", code=2)
        self.fails(self.wick("predict", run.path, self.pictures, "--tpo", 1), "'--tpo'", code=2)
        self.fails(self.wick("predict", run.path, self.data), "holds no pictures")
        self.fails(self.wick("predict", self.data, self.pictures), "model.safetensors")
        self.fails(self.wick("predict", run.path, self.pictures, "--width", 3), "don't fit the model")
        weights = run.path / "model.safetensors"
        weights.write_bytes(weights.read_bytes().replace(b'"size":"20"', b'"size":"xx"'))
        self.fails(self.wick("predict", run.path, self.pictures), weights, 'bad "size"')
        weights.write_bytes(weights.read_bytes()[:-400] + bytes(400))
        self.fails(self.wick("predict", run.path, self.pictures), weights, "is damaged")


class Eval(ToolTest):
    def test_it_finds_the_runs_test_set(self):
        run = self.trained("--data", "pictures", "--test-share", 0.4, "--split-seed", 5, "--resize", 24)
        (scored,) = self.output("eval", run.path, cwd=self.data)
        self.assert_close([scored["loss"]], [run.description()["result"]["test_loss"]])
        self.assertEqual(
            [(c["class"], c["total"]) for c in scored["classes"]], [(name, 4) for name in COLOURS]
        )

        moved = shutil.copytree(self.pictures, self.new_path())
        self.assertEqual(self.output("eval", run.path, "--data", moved), [scored])
        self.assertEqual(self.output("eval", run.path, "--limit-test", 5)[0]["total"], 5)

    @cpu_only
    def test_other_pictures_are_matched_by_their_classes_names(self):
        latin = os.fsdecode(b"r\xe9d")
        run, folder = (
            self.learned("--data", write_folder(self.new_path(), ["blue", "green", latin])),
            self.new_path(),
        )
        for path, colour in [("green/0", "green"), (f"{latin}/0", "red"), (f"{latin}/1", "blue")]:
            write_picture(folder / f"{path}.png", COLOURS[colour])
        (scored,) = self.output("eval", run.path, "--images", folder)
        self.assertEqual([(c["correct"], c["total"]) for c in scored["classes"]], [(0, 0), (1, 1), (1, 2)])
        text = self.succeeds(self.wick("eval", run.path, "--images", folder)).stdout
        self.assertRegex(text, r"66.67% +2/3  right\nBy class\n +100.00% +1/1  green\n +50.00% +1/2  r")

        write_picture(folder / "pink/0.png", (250, 150, 150))
        self.fails(self.wick("eval", run.path, "--images", folder), '"pink"')
        self.fails(self.wick("eval", run.path, "--dataset", "mnist", "--data", self.data), "has 10 classes")
        self.fails(self.wick("eval", run.path / "model.safetensors"), "--images or --dataset", code=2)

    @needs_mpi
    def test_ranks_count_each_picture_once(self):
        run = self.train("mnist", "--max-steps", 1)
        flags = [run.path, "--dataset", "mnist", "--data", self.data, "--limit-test", 29]
        (alone,), (shared,) = self.output("eval", *flags), self.output("eval", *flags, "-b", 2, "--nproc", 2)
        self.assert_close([shared.pop("loss")], [alone.pop("loss")])
        self.assertEqual(shared, alone)
        self.assertTrue(alone["correct"] < alone["top5_correct"] <= alone["total"] == TEST_COUNT - 1, alone)


@cpu_only
class Convert(ToolTest):
    def convert(self, source, ending, *flags):
        target = self.new_path().with_suffix(ending)
        self.succeeds(self.wick("convert", source, target, *flags))
        return target

    def test_a_state_dict_keeps_every_byte_and_can_be_used(self):
        run, picture = self.learned(), self.pictures / "red/0.png"
        state_dict = self.convert(run.path, ".pt")
        self.assertTrue(zipfile.is_zipfile(state_dict))
        back = self.convert(state_dict, ".safetensors")
        self.assertTrue(split_safetensors(back)[1] == split_safetensors(run.path / "model.safetensors")[1])
        self.assertTrue(
            self.learned("--epochs", 0, "--weights", state_dict).model_bytes() == run.model_bytes()
        )

        self.assertEqual(
            self.output("predict", state_dict, picture), self.output("predict", run.path, picture)
        )

        write_safetensors(back, split_safetensors(back)[1])  # Without its metadata.
        state_dict = self.convert(back, ".pt")
        self.fails(self.wick("predict", state_dict, picture), "add --model", code=2)
        names, bare = self.new_path(), [state_dict, picture, "--model", "cifar10_cnn"]
        self.assertEqual(self.output("predict", *bare)[0]["top"][0]["class"], "2")
        names.write_bytes(b"\xef\xbb\xbfblue\r\ngreen\r\nred\r\n")
        self.assertEqual(
            self.output("predict", *bare, "--classes", names), self.output("predict", run.path, picture)
        )
        names.write_text("blue\n")
        self.fails(self.wick("predict", *bare, "--classes", names), "names 1 classes, but the model has 3")

    def test_a_checkpoint_of_timm_gives_its_average(self):
        def text(word):
            return b"X" + len(word).to_bytes(4, "little") + word

        run, checkpoint = self.trained("--epochs", 0), self.new_path()
        with zipfile.ZipFile(self.convert(run.path, ".pt")) as old, zipfile.ZipFile(checkpoint, "w") as new:
            for name in old.namelist():
                content = old.read(name)
                if name.endswith("data.pkl"):  # It becomes {"state_dict": {}, "state_dict_ema": the weights}.
                    content = (
                        b"\x80\x02}"
                        + text(b"state_dict")
                        + b"}s"
                        + text(b"state_dict_ema")
                        + content[2:-1]
                        + b"s."
                    )
                new.writestr(name, content)
        back = self.convert(checkpoint, ".safetensors")
        self.assertTrue(split_safetensors(back)[1] == split_safetensors(run.path / "model.safetensors")[1])

    def test_narrower_weights_keep_the_metadata_and_the_counts(self):
        run, picture = self.trained(), self.pictures / "red/0.png"
        (exact,) = self.output("predict", run.path, picture, "--top", 1)
        for name, stored in [("fp16", "F16"), ("bf16", "BF16")]:
            narrow = self.convert(run.path, ".safetensors", "--dtype", name)
            self.assertEqual({dtype for _, dtype, _, _ in split_safetensors(narrow)[1]}, {stored, "I64"})
            (rounded,) = self.output("predict", narrow, picture, "--top", 1)
            self.assert_close([rounded["top"][0]["probability"]], [exact["top"][0]["probability"]], 0.02)
        wide = self.convert(narrow, ".safetensors", "--dtype", "fp32")
        self.assertEqual(self.output("predict", wide, picture, "--top", 1), [rounded])

    def test_mnist_also_writes_the_scripts_file(self):
        run = self.train("mnist", "--max-steps", 1)
        self.assertTrue(
            (run.path / "mnist_cnn.pt").read_bytes() == self.convert(run.path, ".pt").read_bytes()
        )

    def test_nothing_is_replaced_unasked(self):
        run, target = self.trained("--epochs", 0), self.root / "mine.pt"
        target.write_text("mine")
        self.fails(self.wick("convert", run.path, target), "--overwrite")
        self.fails(self.wick("convert", "absent.pt", target, "--overwrite"), "absent.pt")
        self.assertEqual(target.read_text(), "mine")
        self.succeeds(self.wick("convert", run.path, target, "--overwrite"))
        self.assertTrue(zipfile.is_zipfile(target))
        self.fails(self.wick("convert", run.path, "weights.h5"), "weights.h5")
        self.fails(self.wick("convert", run.path), "the file to write", code=2)


if __name__ == "__main__":
    main()
