#include <unistd.h>

#include <set>

#include <wick/data/file.h>
#include <wick/data/images/originals.h>
#include <wick/data/loader.h>
#include <wick/tests/data/folders/pictures_folder.h>
#include <wick/tests/support/errors.h>

namespace wick::data {
namespace {

TEST_CASE("a folder is a class, in torchvision's order, and hidden entries are neither classes nor images") {
  const Pictures folder({"train/猫/ä b.PNG", "train/dog/b.png", "train/dog/A.JPG", "train/dog/old/x/a.png",
                         "train/dog/old-2/a.Jpeg", "train/Ёж/1.png", "train/.ipynb_checkpoints/a.png",
                         "train/dog/.ipynb_checkpoints/b.png", "train/dog/._b.png", "train/dog/.DS_Store",
                         "train/.DS_Store", "train/__MACOSX/a.png", "train/dog/notes.txt", "train/loose.png",
                         "Val/猫/1.png", "Val/dog/notes.txt"});
  test::put_file(folder / "train/dog/A.JPG", stored_file("cmyk.jpg"));
  REQUIRE(symlink("..", (folder / "train/dog/old/back").c_str()) == 0);
  REQUIRE(symlink("../Ёж", (folder / "train/猫/linked").c_str()) == 0);
  CHECK(is_image_folder(folder.path()));
  CHECK_FALSE(is_image_folder(folder / "train/Ёж"));
  CHECK_FALSE(is_image_folder(folder / "train/loose.png"));
  CHECK(folder.samples(Split::train) == Names{"dog: train/dog/A.JPG", "dog: train/dog/b.png",
                                              "dog: train/dog/old-2/a.Jpeg", "dog: train/dog/old/x/a.png",
                                              "Ёж: train/Ёж/1.png", "猫: train/猫/ä b.PNG",
                                              "猫: train/猫/linked/1.png"});
  CHECK(folder.samples(Split::test) == Names{"猫: Val/猫/1.png"});
  CHECK(folder.load(Split::test).classes() == Names{"dog", "Ёж", "猫"});
  CHECK(folder.samples(Split::train, {.limit = 4}) ==
        Names{"dog: train/dog/A.JPG", "dog: train/dog/b.png", "Ёж: train/Ёж/1.png", "猫: train/猫/ä b.PNG"});
  CHECK(test::equal(folder.load(Split::test, {.classes = {"猫", "dog"}}).labels(), {0.}));

  // What a model is trained on is what it is later asked about.
  const Dataset set = folder.load(Split::train);
  const Transform transform = {.augment = {random_flip(1)}, .mean = {0.4, 0.5, 0.6}, .std = {0.2}};
  const Device device = EACH_DEVICE();
  Loader loader(set, {{.batch_size = 7}, {.mean = transform.mean, .std = transform.std}, device});
  CHECK(
      test::equal(load_images(set.originals()->paths, {.size = 4}, transform, device), loader.next().images));
  CHECK(image_at(set, 0).pixels == frame(read_image(folder / "train/dog/A.JPG"), {.size = 4}).pixels);
}

TEST_CASE("splits are found as people lay them out") {
  const auto tested = [](const Names& names) { return Pictures(names).samples(Split::test); };
  CHECK(tested({"train/a/1.png", "test/a/1.png", "val/a/1.png"}) == Names{"a: test/a/1.png"});
  CHECK(tested({"train/a/1.png", "test/1.png", "valid/a/1.png"}) == Names{"a: valid/a/1.png"});
  CHECK(tested({"set/set/Training/a/1.png", "set/set/Test/a/1.png"}) == Names{"a: set/set/Test/a/1.png"});
  CHECK(Pictures({"bus/1.png", "train/1.png"}).load(Split::train).classes() == Names{"bus", "train"});
  CHECK(Pictures({"train/a/1.png", "train/a/2.png", "test/1.png"}).load(Split::test).size() == 1);

  CHECK_ERROR(tested({"1.png"}), "has no class folders");
  CHECK_ERROR(tested({"train/cat.1.png", "test/1.png"}), "train has no class folders");
  CHECK_ERROR(tested({"a/1.png", "b/notes.txt"}), "/b holds no pictures");
  CHECK_ERROR(tested({"train/a/1.png", "test/b/1.png"}), "test/b is not one of the 1 classes in", "train");
  CHECK_ERROR(load_image_folder("/no/such", Split::train), "/no/such", "No such file");
}

TEST_CASE("splits with other names are never classes") {
  const FolderOptions options = {.layout = FolderLayout::detect};
  using Pair = std::pair<std::string, std::string>;
  const auto [train, test] = GENERATE(
      Pair("training_set", "test_set"), Pair("seg_train/seg_train", "seg_test/seg_test"),
      Pair("x/TrainData", "x/ValidationSet"), Pair("train2017", "val2017/inner"), Pair("train/set", "eval"));
  const Pictures folder({train + "/a/1.png", train + "/b/1.png", test + "/b/2.png"});
  CHECK(folder.samples(Split::train, options) ==
        Names{"a: " + train + "/a/1.png", "b: " + train + "/b/1.png"});
  CHECK(folder.samples(Split::test, options) == Names{"b: " + test + "/b/2.png"});
  CHECK(Pictures({"bullet_train/1.png", "cat/1.png", "test_tube/1.png"})
            .load(Split::train, options)
            .classes()
            .size() == 3);
  CHECK(Pictures({"car/1.png", "plane/1.png", "train/1.png"}).load(Split::train, options).classes().size() ==
        3);
}

TEST_CASE("where two readings are possible, a layout chooses") {
  const auto found = [](const Pictures& folder, FolderLayout layout) {
    return folder.load(Split::train, {.layout = layout}).classes();
  };
  using enum FolderLayout;
  const Pictures batches({"monday/a/1.png", "monday/b/1.png", "tuesday/a/1.png", "tuesday/c/1.png"});
  CHECK_ERROR(found(batches, detect), "same subfolders, such as a/", "--layout inner", "--layout classes");
  CHECK(found(batches, inner) == Names{"a", "b", "c"});
  CHECK(batches.load(Split::train, {.test_share = 0, .layout = inner}).size() == 4);
  CHECK(found(batches, classes) == Names{"monday", "tuesday"});
  CHECK_ERROR(batches.load(Split::train), "same subfolders");
  CHECK(batches.load(Split::train, {.framing = {.migration = {.guesses_layout = true}}}).classes() ==
        Names{"monday", "tuesday"});

  const Pictures vehicles({"car/1.png", "plane/1.png", "train/steam/1.png", "train/diesel/1.png"});
  CHECK_ERROR(found(vehicles, detect), "train could be the training set, or a class beside car, plane");
  CHECK(found(vehicles, classes) == Names{"car", "plane", "train"});
  CHECK(found(vehicles, splits) == Names{"diesel", "steam"});

  const Pictures years({"train/a/19/1.png", "train/a/20/1.png", "train/b/19/1.png", "val/a/19/1.png"});
  CHECK_ERROR(found(years, detect), "--layout inner", "--layout splits");
  CHECK(found(years, splits) == Names{"a", "b"});
  CHECK_ERROR(found(Pictures({"train_images/1.png", "test_images/1.png"}), detect), "--labels",
              "--layout classes");
  CHECK_ERROR(found(Pictures({"train_1/a/1.png", "train_2/a/1.png"}), detect), "could be the training set");
}

TEST_CASE("a survey says what it passed over") {
  const Pictures folder({"train/a/1.png", "train/a/2.png", "train/a/3.dcm", "train/b/1.png",
                         "train/loose.png", "val/1.png", "val/2.png"});
  CHECK(folder.description() ==
        "Found 2 classes: a, b\n"
        "Training set: 2 pictures, by the class folders in ./train\n"
        "Test set: 1 picture, held out as 20% of each class, since no other set has labels\n"
        "Passed over 1 picture in ./train, outside the class folders: loose.png\n"
        "Passed over 2 pictures in ./val, outside the class folders: 1.png, 2.png\n"
        "Passed over 1 file without a picture's ending: ./train/a/3.dcm\n");
}

TEST_CASE("a seeded split gives each class's share to the test set, and each picture to one set") {
  Names names = {"pair/1.png", "pair/2.png", "single/1.png"};
  for (int i = 0; i < 20; ++i) names.push_back("many/" + std::to_string(i) + ".png");
  const Pictures folder(names);
  CHECK(test::equal(folder.load(Split::test).labels(), {0, 0, 0, 0, 1}));
  const Names train = folder.samples(Split::train);
  const Names test = folder.samples(Split::test);
  std::set<std::string> all(train.begin(), train.end());
  all.insert(test.begin(), test.end());
  CHECK(train.size() == 18);
  CHECK(all.size() == 23);
  CHECK(folder.samples(Split::test, {.seed = 1}) != test);
  CHECK(folder.load(Split::test, {.test_share = 1}).size() == 23);
  CHECK(folder.load(Split::test, {.test_share = 0}).size() == 0);
  CHECK_ERROR(folder.load(Split::test, {.test_share = 2}), "share is 2");
}

TEST_CASE("copies of a picture stay on one side, whatever their metadata") {
  const Pictures folder({"other/1.png", "other/2.png"});
  const std::string jpeg = stored_file("colour.jpg");
  for (int number = 0; number < 20; ++number) {
    const std::string comment = std::string("\xff\xfe\0\3", 4) + static_cast<char>(number);
    test::put_file(folder / "rare/" + std::to_string(number) + ".png",
                   number % 4 == 0 ? std::string(jpeg).insert(2, comment)
                                   : encode_png(picture(5, 5, 3, number % 4)) + std::string(number, ' '));
  }
  const FolderOptions options = {.seed = static_cast<uint64_t>(GENERATE(range(0, 8)))};
  std::set<int> kinds;
  const Names tested = folder.samples(Split::test, options);
  for (const std::string& sample : tested) {
    if (sample.starts_with("rare")) kinds.insert(std::stoi(sample.substr(sample.find('/') + 1)) % 4);
  }
  CHECK(tested.size() == 6);
  CHECK(kinds.size() == 1);
}

TEST_CASE("a test folder's copies of training pictures are left out") {
  const Pictures folder({"train/a/1.png", "train/b/1.png", "test/a/new.png"});
  test::put_file(folder / "test/a/copy.png", read_file(folder / "train/b/1.png"));
  CHECK(folder.samples(Split::test) == Names{"a: test/a/new.png"});
}

TEST_CASE("class folders that look alike, or that lead nowhere") {
  CHECK(Pictures({"\u00e9clair/1.png", "e\u0301clair/1.png", "flan/1.png"}).load(Split::train).classes() ==
        Names{"flan", "\u00e9clair"});
  const Pictures capitals({"\u00c4pfel/1.png", "\u00e4pfel/1.png"});
  CHECK_ERROR(capitals.load(Split::train), "\u00c4pfel and \u00e4pfel", "--layout classes");
  CHECK(capitals.load(Split::train, {.layout = FolderLayout::classes}).classes().size() == 2);

  const Pictures folder({"train/cat/1.png", "train/dog/1.png"});
  const std::string link = folder / GENERATE("train/fox", "train/cat/more", "test");
  REQUIRE(symlink("unmounted", link.c_str()) == 0);
  CHECK_ERROR(folder.load(Split::train), link.c_str(), "is a link to unmounted");
}

TEST_CASE("half a JPEG is named, and skipped only on request") {
  const Pictures folder({"train/a/1.png", "train/b/2.png"});
  const std::string whole = stored_file("colour.jpg");
  test::put_file(folder / "train/a/half.jpg", whole.substr(0, whole.size() - 20));
  REQUIRE(symlink("gone.png", (folder / "train/b/link.png").c_str()) == 0);
  FolderOptions options = {.decoding = {.memory = GENERATE(0, 1 << 20)}, .test_share = 0};
  const auto draw_all = [&] {
    return Loader(folder.load(Split::train, options), {{.batch_size = 4}}).next();
  };
  CHECK_ERROR(draw_all(), "a/half.jpg is cut short");

  Names messages;
  options.skip = [&](const std::string& message) { messages.push_back(message); };
  CHECK(test::equal(draw_all().labels, {0, 1}));
  CHECK(messages == Names{folder / "train/a/half.jpg is cut short",
                          "cannot read " + folder / "train/b/link.png: No such file or directory"});
}

TEST_CASE("a run that began with stb_image skips what it skipped then") {
  const Pictures folder({"a/1.png"});
  for (const char* name : {"lossy.webp", "colour.tif", "grey.jpg"})
    test::put_file(folder / "a/" + name, stored_file(name));
  FolderOptions options = {.test_share = 0, .skip = [](const std::string&) {}};
  CHECK(folder.load(Split::train, options).size() == 4);
  options.framing.migration.decodes_jpegs_with_stb = true;
  CHECK(folder.samples(Split::train, options) == Names{"a: a/1.png", "a: a/grey.jpg"});
}

TEST_CASE("a held set and a streamed one know each other's checksums") {
  const Pictures folder({"a/1.png", "a/2.png", "b/1.png"});
  const Dataset held = folder.load(Split::train),
                streamed = folder.load(Split::train, {.decoding = {.memory = 0}});
  REQUIRE(held.checksum() != streamed.checksum());
  CHECK(checksum_if_kept_otherwise(held, 1) == streamed.checksum());
  CHECK(checksum_if_kept_otherwise(streamed, 1) == held.checksum());
}

TEST_CASE("a folder's checksum covers its pictures and their framing, but not where it lies") {
  const FolderOptions options = {.decoding = {.memory = GENERATE(0, 1 << 20)}};
  const Pictures here({"a/1.png", "b/1.png"}), there({"a/1.png", "b/1.png"});
  const uint32_t sum = here.load(Split::train, options).checksum();
  FolderOptions other = options;
  other.framing.size = 4;
  CHECK(load_image_folder(there.path() + "/", Split::train, other).checksum() == sum);
  other.framing.resize = 5;
  CHECK(here.load(Split::train, other).checksum() != sum);
  test::put_file(there / "b/1.png", stored_file("colour.png"));
  CHECK(there.load(Split::train, options).checksum() != sum);
}

}  // namespace
}  // namespace wick::data
