#include <csv.h>

#include <memory>

#include <wick/data/formats/csv_cells.h>
#include <wick/kernels/runtime/lazy_library.h>

namespace wick::data {
namespace {

WICK_LAZY(kCsvLibrary, csv_init);
WICK_LAZY(kCsvLibrary, csv_set_delim);
WICK_LAZY(kCsvLibrary, csv_parse);
WICK_LAZY(kCsvLibrary, csv_fini);
WICK_LAZY(kCsvLibrary, csv_free);

}  // namespace

void split_cells(std::string_view text, char separator,
                 const std::function<void(std::string_view)>& take_cell,
                 const std::function<void()>& end_row) {
  struct Callbacks {
    const std::function<void(std::string_view)>& take_cell;
    const std::function<void()>& end_row;
  } callbacks{take_cell, end_row};
  const auto on_cell = [](void* bytes, size_t size, void* shared) {
    static_cast<Callbacks*>(shared)->take_cell({static_cast<const char*>(bytes), size});
  };
  const auto on_row = [](int /*character*/, void* shared) { static_cast<Callbacks*>(shared)->end_row(); };
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_parse(&parser, text.data(), text.size(), on_cell, on_row, &callbacks);
  csv_fini(&parser, on_cell, on_row, &callbacks);
}

}  // namespace wick::data
