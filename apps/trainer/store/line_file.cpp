#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <wick/apps/trainer/store/line_file.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {

StoredLines read_lines(const std::string& path) {
  const std::string text = data::read_file(path);
  StoredLines stored;
  for (size_t begin = text.starts_with("\xef\xbb\xbf") ? 3 : 0, end = 0; begin < text.size();
       begin = end + 1) {
    end = std::min(text.find_first_of("\r\n", begin), text.size());
    if (text.find_first_not_of(" \t", begin) < end) stored.lines.push_back(text.substr(begin, end - begin));
    stored.last_has_end = end < text.size();
  }
  return stored;
}

LineFile::LineFile(std::string path, int64_t keep_bytes)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to_write(errno);
  size_ = std::min<int64_t>(lseek(descriptor_, 0, SEEK_END), keep_bytes);
  if (ftruncate(descriptor_, size_) != 0) {
    const int error = errno;
    close(descriptor_);
    fail_to_write(error);
  }
}

LineFile::~LineFile() { close(descriptor_); }

void LineFile::append_whole(const std::string& bytes) {
  // A write comes up short only when space runs out, and the next then says why.
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = write(descriptor_, bytes.data() + done, bytes.size() - done);
    if (written < 0) {
      const int error = errno;
      fail_to_write(ftruncate(descriptor_, size_) == 0 ? error : errno);
    }
    done += written;
  }
  size_ += std::ssize(bytes);
}

void LineFile::sync() {
  if (fdatasync(descriptor_) != 0) fail_to_write(errno);
}

void LineFile::fail_to_write(int error) const { fail("can't write {}: {}", path_, std::strerror(error)); }

}  // namespace wick::trainer
