#pragma once

// The part of a survey that takes labels from tables.

#include <wick/data/folders/survey.h>

namespace wick::data {

/// Whether a table gives the pictures their classes, or only their rows, as for survey_table_rows().
enum class TableUse : uint8_t { classes, rows };

/// The pictures in a folder, as the given table or those beside them label them. Gives nothing if no table
/// does, or if the class folders say the same. Tables that it passes over are added to `notes`.
std::optional<FolderSurvey> survey_by_tables(const FolderTree& top, const FolderOptions& options,
                                             Names& notes, TableUse use = TableUse::classes);

/// The pictures of `split`, a folder in `top`, if a table in it or named after it gives them known classes.
std::optional<LabelledPictures> test_set_by_table(const FolderTree& top, const FolderTree& split,
                                                  const FolderOptions& options, const Names& classes,
                                                  Names& notes);

}  // namespace wick::data
