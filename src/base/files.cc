#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/pages.h"
#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle {
namespace {

void Check(bool succeeded, std::string_view verb, const std::string& path) {
  if (succeeded) return;
  Fail(Cause::kFile, "cannot {} {}: {}", verb, path, std::generic_category().message(errno));
}

void RequireReadable(int64_t size, const std::string& path) {
  Require(size <= kMaxFileBytes, Cause::kLimit,
          "{} is larger than the 2 GB that a protocol buffer can hold", path);
}

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

// Where a write to `path` ends up, so that a link is followed and not replaced.
std::string Resolved(const std::string& path) {
  const std::unique_ptr<char, decltype(&std::free)> target(realpath(path.c_str(), nullptr),
                                                           &std::free);
  return target ? target.get() : path;
}

// For a name such as /dev/stdout or /dev/fd/3.
std::optional<int> DescriptorNamed(const std::string& path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  const size_t slash = path.rfind('/') + 1;
  const std::string folder = path.substr(0, slash);
  int number = 0;
  if ((folder == "/dev/fd/" || folder == "/proc/self/fd/") &&
      absl::SimpleAtoi(path.substr(slash), &number)) {
    return number;
  }
  return std::nullopt;
}

struct OpenFile {
  explicit OpenFile(const std::string& path) : file(std::fopen(path.c_str(), "rbe")) {
    struct stat status{};
    Check(file && fstat(fileno(file.get()), &status) == 0, "read", path);
    size = S_ISREG(status.st_mode) ? status.st_size : 0;
    RequireReadable(size, path);
  }

  File file;
  int64_t size;  // Zero for a pipe.
};

FileBytes ReadAll(const OpenFile& input, const std::string& path) {
  std::shared_ptr<char[]> buffer;
  int64_t size = 0;
  for (int64_t capacity = std::max<int64_t>(input.size + 1, 4096);; capacity *= 2) {
    RequireReadable(size, path);
    std::shared_ptr<char[]> larger(new char[capacity]);
    PreferHugePages(larger.get(), capacity);
    std::copy_n(buffer.get(), size, larger.get());
    buffer = std::move(larger);
    size +=
        static_cast<int64_t>(std::fread(buffer.get() + size, 1, capacity - size, input.file.get()));
    Check(std::ferror(input.file.get()) == 0, "read", path);
    if (size < capacity) return {{buffer.get(), static_cast<size_t>(size)}, buffer};
  }
}

}  // namespace

FileBytes ReadFile(const std::string& path) { return ReadAll(OpenFile(path), path); }

FileBytes MapFile(const std::string& path) {
  const OpenFile input(path);
  const auto size = static_cast<size_t>(input.size);
  void* const start =
      mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fileno(input.file.get()), 0);
  if (start == MAP_FAILED) return ReadAll(input, path);  // A pipe, or an empty file.
  return {{static_cast<const char*>(start), size},
          std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

PendingFile::PendingFile(std::string path, absl::FunctionRef<void(Sink)> write)
    : path_(std::move(path)) {
  File file;
  if (const std::optional<int> descriptor = DescriptorNamed(path_)) {
    // Opening it by name would wipe a file that it appends to.
    std::fflush(stdout);
    file.reset(fdopen(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0), "wb"));
  } else if (NamesStream(path_)) {
    file.reset(std::fopen(path_.c_str(), "wbe"));
  } else {
    path_ = Resolved(path_);
    const std::string folder = path_.substr(0, path_.rfind('/') + 1);
    for (int attempt = 0; !file && (attempt == 0 || errno == EEXIST); ++attempt) {
      temporary_ = Format("{}.trestle-{:x}-{}", folder, std::hash<std::string>()(path_), attempt);
      file.reset(std::fopen(temporary_.c_str(), "wbxe"));
    }
  }
  Check(file != nullptr, "write", path_);
  std::setvbuf(file.get(), nullptr, _IONBF, 0);  // The pieces are large already.
  try {
    if (struct stat old{}; !temporary_.empty() && stat(path_.c_str(), &old) == 0) {
      fchmod(fileno(file.get()), old.st_mode);
    }
    write([&](std::string_view piece) {
      Check(piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file.get()) == 1, "write",
            path_);
    });
    Check(std::fclose(file.release()) == 0, "write", path_);
  } catch (...) {
    if (!temporary_.empty()) std::remove(temporary_.c_str());
    throw;
  }
}

PendingFile::PendingFile(PendingFile&& other) noexcept
    : path_(std::move(other.path_)), temporary_(std::exchange(other.temporary_, {})) {}

PendingFile::~PendingFile() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void PendingFile::Commit() {
  if (temporary_.empty()) return;
  Check(std::rename(temporary_.c_str(), path_.c_str()) == 0, "write", path_);
  temporary_.clear();
}

bool NamesStream(const std::string& path) {
  struct stat status{};
  return DescriptorNamed(path) || (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
}

bool NamesTextFile(std::string_view path) {
  return path.ends_with(".pbtxt") || path.ends_with(".txt") || path.ends_with(".textproto") ||
         path.ends_with(".txtpb");
}

}  // namespace trestle
