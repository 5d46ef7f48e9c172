#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>
#include <vector>

#include <wick/data/formats/csv.h>
#include <wick/data/formats/csv_cells.h>
#include <wick/data/formats/published.h>
#include <wick/data/formats/text_lines.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t kRowCells = 1 + kCsvPixels;

/// Titles, notes and the header, above the first sample.
constexpr int64_t kMaxLeadingLines = 100;

/// The comma comes late, since it may be a decimal point beside any of those before it.
char separator_of(std::string_view line) {
  constexpr std::string_view separators = "\t;|, ";
  const auto count = [&](char separator) { return std::ranges::count(line, separator); };
  for (const char separator : separators) {
    if (count(separator) >= kCsvPixels / 2) return separator;
  }
  return std::ranges::max(separators, {}, count);
}

std::string_view trim(std::string_view cell) {
  const auto is_padding = [](char letter) { return letter == ' ' || letter == '\t'; };
  while (!cell.empty() && is_padding(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && is_padding(cell.back())) cell.remove_suffix(1);
  return cell;
}

/// Leaves out the blank cells at the end, and makes no cells of a comment. A spreadsheet's #REF! is none.
void split(std::string_view line, char separator, Cells& cells) {
  cells.clear();
  if (line.starts_with("# ") || line == "#" || line == "\x1a") return;
  split_cells(line, separator, [&](std::string_view cell) {
    if (!cell.empty() || separator != ' ') cells.emplace_back(trim(cell));
  });
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

/// NaN if the cell is not a number.
double number_in(std::string_view cell) {
  const auto parse = [](std::string_view text, auto number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc{} && end == text.data() + text.size() ? static_cast<double>(number) : NAN;
  };
  if (const double whole = parse(cell, 0); !std::isnan(whole)) return whole;
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  std::ranges::replace(text, ',', '.');
  return parse(text, 0.0);
}

bool is_number(std::string_view cell) { return !std::isnan(number_in(cell)); }

/// Whether a row above the first sample is a title or a header. A sample with a few bad cells is neither.
bool is_heading(const Cells& cells) {
  if (2 * std::ranges::count_if(cells, is_number) <= std::ssize(cells) - std::ranges::count(cells, ""))
    return true;
  // pandas numbers columns that have no names, and no pixel gets this far.
  const auto at = [&](size_t from_end) { return number_in(cells[cells.size() - from_end]); };
  return cells.size() >= kRowCells && at(2) >= kCsvPixels - 2 && at(3) == at(2) - 1;
}

/// Where a row's values stand.
struct Columns {
  size_t label = 0;
  std::vector<size_t> pixels;
  size_t count = kRowCells;  ///< With those that are ignored.
  bool named = false;        ///< Whether a header has said which is the label.

  Columns() : pixels(kCsvPixels) { std::iota(pixels.begin(), pixels.end(), 1); }
};

/// Such as {3, 28} for "3x28".
std::vector<double> numbers_in_name(std::string_view name) {
  constexpr const char* digits = "0123456789";
  std::vector<double> numbers;
  for (size_t begin = 0, end = 0; (begin = name.find_first_of(digits, end)) != std::string_view::npos;) {
    end = name.find_first_not_of(digits, begin);
    numbers.push_back(number_in(name.substr(begin, std::min<size_t>(end - begin, 9))));
  }
  return numbers;
}

Columns columns_under(const Cells& header) {
  const auto is_label = [](std::string_view cell) {
    const std::string name = plain_name(cell);
    return name == "label" || name == "labels" || name == "class" || name == "target" || name == "y";
  };
  // pandas and R number the rows in a first column without a name.
  const auto is_unnamed = [](std::string_view cell) { return cell.empty() || cell.starts_with("Unnamed: "); };
  const bool has_extras = header.size() > kRowCells;

  Columns columns;
  columns.label = std::ranges::find_if(header, is_label) - header.begin();
  columns.named = columns.label < header.size();
  if (!columns.named) columns.label = has_extras && is_unnamed(header[0]) ? 1 : 0;
  columns.count = header.size();

  std::vector<std::pair<std::vector<double>, size_t>> pixels;
  for (size_t column = 0; column < header.size(); ++column) {
    std::vector<double> numbers = numbers_in_name(header[column]);
    const bool is_extra = has_extras && (numbers.empty() || is_unnamed(header[column]));
    if (column != columns.label && !is_extra) pixels.emplace_back(std::move(numbers), column);
  }
  if (pixels.size() != kCsvPixels) return {};
  // Tools that sort columns by name put pixel10 before pixel2.
  if (columns.named) std::ranges::sort(pixels);
  std::ranges::transform(pixels, columns.pixels.begin(), [](const auto& pixel) { return pixel.second; });
  return columns;
}

class Table {
 public:
  explicit Table(InputFile file) : lines_(std::move(file)) {}

  CsvSamples read(int64_t limit) {
    for (bool more = find_first_sample(); more && std::ssize(samples_.labels) < limit; more = next_row()) {
      add_sample();
    }
    check(columns_.named || !labels_seem_last(),
          "{} has only zeros in its first column, and what look like labels in its last; add a header that "
          "calls the right one \"label\"",
          path());
    return std::move(samples_);
  }

 private:
  const std::string& path() const { return lines_.file().path(); }

  /// An image's corners are nearly always black, and labels vary.
  bool labels_seem_last() const {
    std::set<uint8_t> first, last;
    for (size_t sample = 0; sample < samples_.labels.size(); ++sample) {
      first.insert(samples_.labels[sample]);
      last.insert(samples_.pixels[(sample + 1) * kCsvPixels - 1]);
    }
    return last.size() > 2 && *last.rbegin() < 10 && *first.rbegin() == 0;
  }

  bool find_first_sample() {
    for (auto line = lines_.next(); line && lines_.number() <= kMaxLeadingLines; line = lines_.next()) {
      separator_ = separator_of(*line);
      split(*line, separator_, cells_);
      if (!is_heading(cells_)) return true;
      if (cells_.size() < kCsvPixels) continue;
      header_ = *line;
      columns_ = columns_under(cells_);
    }
    lines_.file().reject("a table of labels and pixels", "it has no row of numbers near its start");
  }

  bool next_row() {
    while (const auto line = lines_.next()) {
      split(*line, separator_, cells_);
      if (!cells_.empty() && *line != header_) return true;  // Joined files repeat their header.
    }
    return false;
  }

  char byte_in(size_t column) const {
    const double number = number_in(cells_[column]);
    const bool is_byte = number >= 0 && number <= 255 && number == static_cast<int>(number);
    if (!is_byte) {
      fail("{}, line {}, column {}: \"{:.40}\" is not a whole number from 0 to 255", path(), lines_.number(),
           column + 1, cells_[column]);
    }
    return static_cast<char>(static_cast<int>(number));
  }

  void add_sample() {
    // Ignored columns at the end may be blank.
    check(cells_.size() <= columns_.count &&
              cells_.size() > std::max(columns_.label, std::ranges::max(columns_.pixels)),
          "{}, line {}: there are {} values, but a row has {}, with a label and {} pixels", path(),
          lines_.number(), cells_.size(), columns_.count, kCsvPixels);
    check(std::ssize(samples_.pixels) + kCsvPixels <= kMaxSetBytes, "{} is past the limit of {} pixels",
          path(), kMaxSetBytes);
    samples_.labels += byte_in(columns_.label);
    for (const size_t column : columns_.pixels) samples_.pixels += byte_in(column);
  }

  TextLines lines_;
  char separator_ = ',';
  std::string header_;
  Columns columns_;
  Cells cells_;
  CsvSamples samples_;
};

}  // namespace

bool is_wide_table(InputFile file) try {
  TextLines lines(std::move(file));
  for (auto line = lines.next(); line && lines.number() <= kMaxLeadingLines; line = lines.next()) {
    if (std::ranges::count(*line, separator_of(*line)) + 1 >= kCsvPixels) return true;
  }
  return false;
} catch (const Error&) {
  return false;
}

CsvSamples read_csv(InputFile file, int64_t limit) { return Table(std::move(file)).read(limit); }

}  // namespace wick::data
