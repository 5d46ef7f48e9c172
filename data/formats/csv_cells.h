#pragma once

#include <functional>
#include <string_view>

namespace wick::data {

/// Splits a table's text into cells, without their quotes. A cell's view lasts only for its call. `end_row`
/// is called for blank lines too.
void split_cells(
    std::string_view text, char separator, const std::function<void(std::string_view)>& take_cell,
    const std::function<void()>& end_row = [] {});

}  // namespace wick::data
