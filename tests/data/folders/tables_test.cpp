#include <wick/tests/data/folders/pictures_folder.h>
#include <wick/tests/support/errors.h>

namespace wick::data {
namespace {

const Names kAnimals = {"cat: images/001.png", "cat: images/c, d.png", "dog: images/b.JPG"};

/// The samples of three pictures, by a table that lies beside them.
Names labelled_by(const std::string& table, const LabelTable& choice = {}) {
  const Pictures folder({"images/001.png", "images/b.JPG", "images/c, d.png"});
  test::put_file(folder / "labels.csv", table);
  return folder.samples(Split::train, {.test_share = 0, .layout = FolderLayout::detect, .labels = choice});
}

TEST_CASE("a table reads the same however it was saved") {
  std::string wide = "\xff\xfe";
  for (const char letter : std::string("001.png\tcat\r\nb.JPG\tdog\r\nc, d.png\tcat\r\n"))
    wide += {letter, '\0'};
  const std::string table = GENERATE_COPY(values<std::string>(
      {"file,label\n001.png,cat\nb.JPG,dog\n\"c, d.png\",cat\n",
       "\357\273\277001.png;cat\r\nb.JPG;dog\r\nc, d.png;cat",
       "Animal\tPicture\rcat\t001\r\rdog\tb\rcat\tc, d\r",
       "sep=;\nMy pets;;\n;;\nid;kind;\n1; cat ;\nb.jpg;\"dog\";\nc, d;cat\xc2\xa0;\n;;\n",
       ",path,class\n0,./images/001.png,cat\n1,C:\\pets\\b.JPG,dog\n2,\"/old/c, d.png\",cat\n",
       "path;class;notes\n001;cat;\"two\nlines\"\nb;dog;\nc, d;cat;\"\"\"\"\n",
       "file;label\n001.png;cat\nb.JPG;dog\nfile;label\nb.JPG;dog\nc, d.png;cat\n", wide}));
  CAPTURE(table);
  CHECK(labelled_by(table) == kAnimals);
}

TEST_CASE("a table that leaves a doubt names the cause, and flags choose its columns") {
  const std::string two = "file;kind;owner\n001.png;cat;Ann\nb.JPG;dog;Bo\nc, d.png;cat;Bo\n";
  CHECK_ERROR(labelled_by(two), "column \"kind\" or column \"owner\"", "--label-column");
  CHECK(labelled_by(two, {.label_column = "Kind"}) == kAnimals);
  CHECK(labelled_by(two, {.name_column = "file", .label_column = "2"}) == kAnimals);
  CHECK_ERROR(labelled_by(two, {.label_column = "breed"}), "no column \"breed\"");
  CHECK_ERROR(labelled_by(two, {.label_column = "4"}), "from 1 to 3");
  CHECK_ERROR(labelled_by("b.JPG,dog\n001,cat\n\nb,cat\n"), "two labels",
              "\"dog\" in line 1 and \"cat\" in line 4");
  CHECK_ERROR(labelled_by("file,label\nb.JPG,dog\n001,cat, tabby\n"), "line 3", "3 cells");
  CHECK_ERROR(labelled_by("b.JPG,\"dog\n001,cat\n"), "line 1", "a quote may be missing");

  const Pictures folder({"1.png", "2.png", "2.jpg"});
  const auto given = [&](const std::string& table) {
    test::put_file(folder / "table", table);
    return folder.load(Split::train, {.labels = {folder / "table"}});
  };
  CHECK_ERROR(given("1,a\n2,b\n"), "line 2", "could be", "2.jpg or", "2.png");
  CHECK_ERROR(given("1.png,caf\xe9\n"), "line 1", "save it as UTF-8");
  CHECK_ERROR(given("7.png,a\n"), "no row of", "3 pictures");
  CHECK_ERROR(given("1.png\n2.png\n"), "no column of labels");
  CHECK_ERROR(given("1.png,2.png\n2.png,1.png\n"), "--name-column");
  CHECK_ERROR(given("1.png" + std::string(300, ',') + "a\n"), "more than 256 columns");
}

TEST_CASE("rows without pictures and pictures without rows are reported") {
  const Pictures folder({"cat/1.png", "dog/1.png", "dog/2.png", "dog/3.png"});
  test::put_file(folder / "t.csv", "cat/2,10\ncat/1,10\ndog/1,9\ndog/2,\n");
  CHECK(folder.description({.test_share = 0, .labels = {folder / "t.csv"}}) ==
        "Found 2 classes: 9, 10\n"
        "Training set: 2 pictures, by the labels in column 2 of ./t.csv\n"
        "Test set: 0 pictures, held out as 0% of each class, since no other set has labels\n"
        "Passed over 1 row without a picture in ./t.csv: \"cat/2\" in line 1\n"
        "Passed over 2 pictures in ./dog, without a row that gives a label: 2.png, 3.png\n");
}

TEST_CASE("labels that look like slips are pointed out") {
  Names files;
  std::string table;
  for (int number = 0; number < 12; ++number) {
    files.push_back(std::to_string(number) + ".png");
    table += files.back() + (number < 2    ? ",Cat.\n"
                             : number == 2 ? ",dgo\n"
                             : number < 7  ? ",cat\n"
                                           : ",dog\n");
  }
  const Pictures folder(files);
  test::put_file(folder / "t.csv", table);
  CHECK(folder.description().ends_with(
      "in ./t.csv: \"cat\" is much like \"Cat.\"; only one picture is \"dgo\"\n"));
}

/// The classes of one picture for each label, taken `times` over.
Names classes_by(const Names& labels, int times = 1) {
  Names files;
  std::string table = "file\tlabel\n";
  for (size_t number = 0; number < labels.size() * times; ++number) {
    files.push_back("p" + std::to_string(number) + ".png");
    table += files.back() + "\t" + labels[number % labels.size()] + "\n";
  }
  const Pictures folder(files);
  test::put_file(folder / "t.tsv", table);
  return folder.load(Split::train).classes();
}

TEST_CASE("a missing label is no class, and a number or an accent has one spelling") {
  CHECK(classes_by({"cat", "NA", "nan", "#N/A", "None"}) == Names{"None", "cat"});
  CHECK(classes_by({"10", "10.0", "2,0", "2.00", "0", "1.0e+01"}) == Names{"0", "2", "10"});
  CHECK(classes_by({"1", "1,000", "#DIV/0!"}) == Names{"1", "1,000"});
  CHECK(classes_by({"\u00e9", "e\u0301", "f"}) == Names{"f", "\u00e9"});

  const Pictures folder({"e\u0301.png", "\u00fc.png"});
  test::put_file(folder / "t.csv", "\u00e9.png,a\nu\u0308.png,b\n");
  CHECK(folder.load(Split::train).classes() == Names{"a", "b"});
}

TEST_CASE("labels that are nearly the same are refused, unless they are letters") {
  CHECK_ERROR(classes_by({"cat", "dog", "CAT"}), "\"CAT\" and \"cat\"");
  CHECK_ERROR(classes_by({"\u00e9t\u00e9", "\u00c9t\u00e9"}), "spell them alike");
  CHECK_ERROR(classes_by({"cat", "cat."}), "spell them alike");
  CHECK_ERROR(classes_by({"no", "\uff4e\uff4f"}), "spell them alike");
  CHECK(classes_by({"a", "A", "\u00e9", "\u00c9"}) == Names{"A", "a", "\u00c9", "\u00e9"});
}

TEST_CASE("lists of labels and measurements are refused, and classes that resemble them are not") {
  for (const Names& lists : {Names{"mould", "spots", "mould spots"}, Names{"a|b", "b|a", "c"},
                             Names{"['a']", "['b']", "['a', 'b']"}, Names{"a b", "a c", "b c", "a b c"}})
    CHECK_ERROR(classes_by(lists, 2), "several labels");
  CHECK_ERROR(classes_by({"1.25", "2.5", "3"}), "measurements");
  Names weights, numbers;
  for (int number = 0; number < 25; ++number) {
    weights.push_back(std::to_string(300 + 7 * number));
    numbers.push_back(std::to_string(number));
  }
  CHECK_ERROR(classes_by(weights), "measurements");
  CHECK(classes_by(numbers) == numbers);
  for (const Names& classes : {Names{"0.5", "1", "1.5"}, Names{"dog", "hot dog"},
                               Names{"blue bus", "blue car", "red bus", "red car", "tan bus", "tan car"}})
    CHECK(classes_by(classes, 2) == classes);
}

TEST_CASE("tables give a validation set beside the test set") {
  const Pictures folder({"1.png", "2.png", "3.png", "4.png"});
  SECTION("by a column") {
    test::put_file(folder / "all.csv", "id,split,kind\n1,train,a\n2,train,b\n3,val,a\n4,test,b\n");
  }
  SECTION("by their names") {
    test::put_file(folder / "train.csv", "1.png,a\n2.png,b\n");
    test::put_file(folder / "val.csv", "3.png,a\n");
    test::put_file(folder / "test.csv", "4.png,b\n");
  }
  CHECK(folder.samples(Split::test) == Names{"b: 4.png"});
  CHECK(survey_folder(folder.path(), {}).validation.value().by_class.at("a") == Names{folder / "3.png"});
}

TEST_CASE("tables label the splits") {
  const FolderOptions options = {.layout = FolderLayout::detect};
  const Pictures folder({"train/1.png", "train/2.png", "test/1.png", "test/2.png"});
  const auto check_splits = [&] {
    CHECK(folder.samples(Split::train, options) == Names{"a: train/1.png", "b: train/2.png"});
    CHECK(folder.samples(Split::test, options) == Names{"b: test/1.png"});
  };
  test::put_file(folder / "sample_submission.csv", "id,label\n1,a\n2,a\n");
  SECTION("named after them") {
    test::put_file(folder / "trainLabels.csv", "id,label\n1,a\n2,b\n");
    test::put_file(folder / "test.csv", "id,label\n1,b\n");
    check_splits();
  }
  SECTION("inside them") {
    test::put_file(folder / "train/metadata.csv", "file_name,label\n1.png,a\n2.png,b\n");
    test::put_file(folder / "test/metadata.csv", "file_name,label\n1.png,b\n");
    check_splits();
  }
  SECTION("by paths") {
    test::put_file(folder / "all.txt", "train/1.png a\ntrain/2.png b\ntest/1.png b\n");
    check_splits();
  }
  SECTION("by a column") {
    test::put_file(folder / "all.csv", "id,split,kind\n1,train,a\n2,train,b\n1,test,b\n");
    check_splits();
  }
}

TEST_CASE("Tiny ImageNet is tested by its annotations") {
  const Pictures folder(
      {"train/n1/images/a.JPEG", "train/n2/images/b.JPEG", "val/images/v.JPEG", "test/images/t.JPEG"});
  test::put_file(folder / "val/val_annotations.txt", "v.JPEG\tn2\t0\t32\t44\t62\n");
  test::put_file(folder / "words.txt", "n1\tgoldfish, Carassius auratus\n");
  CHECK(folder.samples(Split::test) == Names{"n2: val/images/v.JPEG"});
}

TEST_CASE("class folders and a table beside them must agree") {
  const FolderOptions options = {.test_share = 0, .layout = FolderLayout::detect};
  const Pictures folder({"one/1.png", "one/2.png", "two/3.png"});
  test::put_file(folder / "labels.csv", "1.png,x\n2.png,x\n3.png,y\n");
  CHECK(folder.load(Split::train, options).classes() == Names{"one", "two"});
  test::put_file(folder / "labels.csv", "1.png,x\n2.png,y\n3.png,y\n");
  CHECK_ERROR(folder.load(Split::train, options), "--layout classes or --labels");
  CHECK(folder.load(Split::train, {.labels = {folder / "labels.csv"}}).classes() == Names{"x", "y"});
}

}  // namespace
}  // namespace wick::data
