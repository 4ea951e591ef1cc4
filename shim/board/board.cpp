#include "shim/board/board.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bitset>
#include <mutex>
#include <system_error>
#include <utility>

#include "shim/base/file.hpp"
#include "shim/base/file_thread.hpp"
#include "shim/base/fork_handler.hpp"

namespace cugate::board {

namespace fs = std::filesystem;

namespace {

using base::File;

// A child forked before the mapping is marked would hold the slot's lock, and keep its dead parent looking alive.
std::unique_lock<std::mutex> hold_off_forks() {
  static constinit std::mutex mutex;
  static constinit base::ForkHandler handler{[] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); }};
  handler.install();
  return std::unique_lock(mutex);
}

struct Preamble {
  std::uint64_t magic;
  std::uint32_t version;
  std::uint32_t padding;
};

File open_board(const fs::path& path) { return {path, O_RDWR | O_NOFOLLOW}; }

struct flock byte_of(std::size_t slot) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(slot), .l_len = 1};
}

bool format_board(const File& file, const fs::path& dir) {
  struct stat parent {};
  if (stat(dir.c_str(), &parent) != 0 || !file.set_mode((parent.st_mode & 0666) | 0600)) return false;
  file.set_group(parent.st_gid);  // refused unless this user is in that group
  const Preamble preamble{magic, layout_version, 0};
  return file.allocate(sizeof(Layout)) && file.write({reinterpret_cast<const char*>(&preamble), sizeof preamble});
}

// The file appears under its name whole or not at all. Of several creators the first wins.
void create_board(const fs::path& path) {
  // Growing a file past this limit would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(Layout)) {
    throw Error("cannot create " + path.string() + " under this file size limit; raise `ulimit -f`");
  }
  for (auto serial = base::now().count();; ++serial) {
    const std::string draft = path.string() + ".draft-" + std::to_string(serial);
    const File file(draft, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (!file && errno == EEXIST) continue;
    if (!file) throw system_error("cannot create", path);
    const bool done =
        format_board(file, path.parent_path()) && (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int cause = errno;
    unlink(draft.c_str());
    errno = cause;
    if (!done) throw system_error("cannot create", path);
    return;
  }
}

void check_format(const File& file, const fs::path& path) {
  const char* advice = "; remove it once nothing uses it, or set CUGATE_DIR to another directory";
  Preamble preamble{};
  if (std::string start; S_ISREG(file.status().st_mode) && file.read(start, sizeof preamble)) {
    start.copy(reinterpret_cast<char*>(&preamble), sizeof preamble);
  }
  if (preamble.magic != magic || preamble.version != layout_version) {
    throw Error(path.string() + " is not a cugate board of layout " + std::to_string(layout_version) + advice);
  }
  if (file.status().st_size != sizeof(Layout)) throw Error(path.string() + " has the wrong size for a board" + advice);
}

std::size_t lock_free_slot(const File& file, const fs::path& path) {
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    if (struct flock lock = byte_of(slot); file.lock(F_OFD_SETLK, lock)) return slot;
    if (errno != EAGAIN && errno != EACCES) throw system_error("cannot lock", path);
  }
  throw Error("all " + std::to_string(slot_count) + " slots of " + path.string() + " are taken; end a process first");
}

// False when in doubt.
bool is_unlocked(const File& file, std::size_t slot) {
  struct flock lock = byte_of(slot);
  return file.lock(F_OFD_GETLK, lock) && lock.l_type == F_UNLCK;
}

}  // namespace

Board::Board(fs::path path, Mode mode) : path_(std::move(path)) {
  const bool exists = access(path_.c_str(), F_OK) == 0;
  if (mode == Mode::look && !exists) throw system_error("cannot open", path_);
  // One who only looks must not be led to a stranger's board either.
  prepare_directory(path_.parent_path());
  try {
    base::on_file_thread([&] {
      if (!exists) create_board(path_);
      map(mode);
    });
  } catch (const std::system_error& error) {
    throw Error("cannot open " + path_.string() + ": " + error.what());
  }
}

void Board::map(Mode mode) {
  const File file = open_board(path_);
  if (!file) throw system_error("cannot open", path_);
  check_format(file, path_);
  const struct stat info = file.status();
  inode_ = {info.st_dev, info.st_ino};
  if (mode == Mode::join) locked_slot_ = lock_free_slot(file, path_);
  const auto no_forks = hold_off_forks();
  void* memory = mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (memory == MAP_FAILED) throw system_error("cannot map", path_);
  // From here the mapping alone keeps the lock, and no forked child inherits it.
  madvise(memory, sizeof(Layout), MADV_DONTFORK);
  layout_ = static_cast<Layout*>(memory);
}

Board::~Board() { munmap(layout_, sizeof(Layout)); }

bool Board::reap_among(const std::function<bool(std::size_t)>& suspect) const noexcept {
  std::bitset<slot_count> suspects;
  each_member([&](std::size_t slot, const Tenancy&) { suspects[slot] = suspect(slot); });
  if (suspects.none()) return false;
  bool any = false;
  try {
    base::on_file_thread([&] {
      const File file = open_board(path_);
      if (const struct stat info = file.status(); std::pair(info.st_dev, info.st_ino) != inode_) return;
      for (std::size_t slot = 0; slot < slot_count; ++slot) {
        if (!suspects[slot]) continue;
        auto& occupant = layout_->slots[slot].occupant;
        // Read before the probe: a successor changes the generation, and so defeats the CAS.
        std::uint32_t seen = occupant.load();
        if ((seen & 1) == 0 || !is_unlocked(file, slot) || !occupant.compare_exchange_strong(seen, seen & ~1U))
          continue;
        ++header().roster;
        any = true;
      }
    });
  } catch (const std::exception&) {
    return any;  // in doubt a member lives, and the next probe asks again
  }
  return any;
}

bool Board::reap_slot(std::size_t slot) const noexcept {
  return reap_among([slot](std::size_t other) { return other == slot; });
}

bool Board::reap(Time quiet_since) const noexcept {
  return reap_among([this, quiet_since](std::size_t slot) {
    return slot != locked_slot_ && layout_->slots[slot].tenancy.demand.heartbeat.load() <= quiet_since;
  });
}

bool Board::unmap_file() noexcept {
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  return mmap(layout_, sizeof(Layout), PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED;
}

bool Board::replaced() const noexcept {
  struct stat info {};
  return stat(path_.c_str(), &info) == 0 ? std::pair(info.st_dev, info.st_ino) != inode_ : errno == ENOENT;
}

}  // namespace cugate::board
