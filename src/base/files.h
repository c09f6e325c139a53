// Whole files in and out. Failures throw an Error that names the file.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trestle/base/error.h"
#include "trestle/base/sink.h"

namespace trestle {

struct FileBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

FileBytes ReadFile(const std::string& path);
// The same without a copy. The file must stay as it is for as long as the bytes are used.
FileBytes MapFile(const std::string& path);

// Runs `read`, and puts the file's name before each complaint.
auto Naming(const std::string& path, const auto& read) {
  try {
    return read();
  } catch (const Error& error) {
    std::vector<Diagnostic> diagnostics = error.diagnostics();
    for (Diagnostic& each : diagnostics) each.message = Format("{}: {}", path, each.message);
    throw Error(std::move(diagnostics));
  }
}

// Whether it is a pipe, a device or an open descriptor, such as /dev/stdout.
bool NamesStream(const std::string& path);

// A file that appears under its name only on Commit, so that several can be written all or none.
// A stream is written at once.
class PendingFile {
 public:
  PendingFile(std::string path, absl::FunctionRef<void(Sink)> write);
  PendingFile(PendingFile&& other) noexcept;
  PendingFile& operator=(PendingFile&&) = delete;
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void Commit();

 private:
  std::string path_;
  std::string temporary_;  // Empty once committed, and for a stream.
};

// Whether the name's ending asks for a text format.
bool NamesTextFile(std::string_view path);

}  // namespace trestle
