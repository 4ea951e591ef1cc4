#include "tools/cugate/records/lines.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "shim/base/file.hpp"

namespace cugate::records {
namespace {

// Past this, a file is not a log with one bad line, and looking for the line's end could take minutes.
constexpr std::uint64_t longest_skipped = 64 * longest_line;
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

}  // namespace

std::optional<Lines::Line> Lines::next(std::size_t chunk) {
  if (inside_line_ && !skip_rest_of_line(chunk)) return std::nullopt;
  for (std::size_t searched = 0;;) {
    const std::size_t end = unread().find('\n', searched);
    if (end != std::string_view::npos) return take(end, 1);
    searched = unread().size();
    if (searched > longest_line + 1) {  // one more for a CR
      inside_line_ = true;
      return take(searched, 0);
    }
    if (fill(std::max(chunk, searched))) continue;
    if (searched == 0 || growing_) return std::nullopt;
    return take(searched, 0);
  }
}

Lines::Line Lines::take(std::size_t size, std::size_t ending) {
  std::string_view text = unread().substr(0, size);
  if (offset_ == 0 && text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (text.ends_with('\r')) text.remove_suffix(1);
  last_offset_ = offset_;
  ++number_;
  skip(size + ending);
  return text.size() > longest_line || inside_line_ ? Line{.too_long = true} : Line{.text = text};
}

void Lines::skip(std::size_t size) {
  start_ += size;
  offset_ += size;
}

bool Lines::skip_rest_of_line(std::size_t chunk) {
  do {
    const std::size_t end = unread().find('\n');
    inside_line_ = end == std::string_view::npos;
    skip(inside_line_ ? unread().size() : end + 1);
  } while (inside_line_ && offset_ - last_offset_ < longest_skipped && fill(chunk));
  return !inside_line_;
}

bool Lines::fill(std::size_t chunk) {
  buffer_.erase(0, start_);
  start_ = 0;
  const std::size_t held = buffer_.size();
  buffer_.resize(held + chunk);
  const base::File file(path_, O_RDONLY | O_NONBLOCK);
  const ssize_t count = file ? pread(file.descriptor(), &buffer_[held], chunk, static_cast<off_t>(offset_ + held)) : -1;
  const int error = errno;
  buffer_.resize(held + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  // Rotation removes files at any moment.
  if (count < 0 && error != ENOENT) {
    throw std::system_error(error, std::generic_category(), "cannot read " + path_.string());
  }
  return count > 0;
}

void Lines::put_back() {
  offset_ = last_offset_;
  --number_;
  release();
}

void Lines::release() {
  std::string().swap(buffer_);
  start_ = 0;
}

void Lines::seek_tail(std::uint64_t size, std::uint64_t bytes) {
  release();
  inside_line_ = size > bytes;
  last_offset_ = offset_ = inside_line_ ? size - bytes : 0;
}

}  // namespace cugate::records
