#pragma once

// Zip and tar archives, through libarchive. Members go to and from memory, so their paths never reach the
// disk.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <wick/data/formats/input_file.h>

namespace wick::data {

struct Member {
  std::string path, bytes;
};

/// The plain files with `wanted` paths in a zip or a tar, which may be packed with gzip, bzip2, xz or zstd.
/// Throws if they take more than `most_bytes` together.
std::vector<Member> read_archive(InputFile file, const std::function<bool(const std::string&)>& wanted,
                                 int64_t most_bytes);

/// Replaces a file atomically with an uncompressed zip. The same members always give the same bytes.
void write_zip(const std::string& path, const std::vector<std::pair<std::string, std::string_view>>& members);

}  // namespace wick::data
