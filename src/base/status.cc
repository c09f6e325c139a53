#include "trestle/base/status.h"

#include <new>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>

#include "absl/strings/cord.h"

namespace trestle {
namespace {

// A status carries its diagnostics under this name, each as its fields in order.
constexpr char kPayload[] = "trestle/diagnostics";
enum Field : uint8_t { kCause = 1, kMessage, kNode, kOp, kFunction, kNote, kRemedy };

absl::StatusCode CodeOf(Cause cause) {
  switch (cause) {
    case Cause::kInvalid:
    case Cause::kNotConstant:
    case Cause::kDynamicShape:
      return absl::StatusCode::kInvalidArgument;
    case Cause::kNoKernel:
    case Cause::kType:
    case Cause::kUnsupported:
      return absl::StatusCode::kUnimplemented;
    case Cause::kLimit:
      return absl::StatusCode::kResourceExhausted;
    case Cause::kFile:
      return absl::StatusCode::kUnavailable;
    case Cause::kInternal:
      break;
  }
  return absl::StatusCode::kInternal;
}

absl::Status StatusOf(const Error& error) {
  std::string payload;
  protozero::pbf_writer writer(payload);
  for (const Diagnostic& diagnostic : error.diagnostics()) {
    writer.add_enum(kCause, static_cast<int>(diagnostic.cause));
    writer.add_string(kMessage, diagnostic.message);
    writer.add_string(kNode, diagnostic.node);
    writer.add_string(kOp, diagnostic.op);
    writer.add_string(kFunction, diagnostic.function);
    for (const std::string& note : diagnostic.notes) writer.add_string(kNote, note);
    writer.add_string(kRemedy, diagnostic.remedy);
  }
  absl::Status status(CodeOf(error.diagnostics().at(0).cause), error.what());
  // Copied: Clang and GCC mangle the moving constructor differently, and Abseil may be either's.
  status.SetPayload(kPayload, absl::Cord(payload));
  return status;
}

}  // namespace

absl::Status ToStatus(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return StatusOf(*error);
  const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  return StatusOf(Error(Diagnostic{.cause = out_of_memory ? Cause::kLimit : Cause::kInternal,
                                   .message = out_of_memory ? "out of memory" : exception.what()}));
}

std::vector<Diagnostic> DiagnosticsOf(const absl::Status& status) {
  if (status.ok()) return {};
  const auto payload = status.GetPayload(kPayload);
  if (!payload) return {Diagnostic{.message = std::string(status.message())}};

  std::vector<Diagnostic> diagnostics;
  const std::string bytes(*payload);
  for (protozero::pbf_reader reader(bytes); reader.next();) {
    if (reader.tag() == kCause) {
      diagnostics.push_back({.cause = static_cast<Cause>(reader.get_enum())});
      continue;
    }
    Diagnostic& last = diagnostics.back();
    if (reader.tag() == kNote) {
      last.notes.push_back(reader.get_string());
      continue;
    }
    std::string* const fields[] = {&last.message,  &last.node, &last.op,
                                   &last.function, nullptr,    &last.remedy};
    std::string* const field = fields[reader.tag() - kMessage];
    *field = reader.get_string();
  }
  return diagnostics;
}

void OrThrow(const absl::Status& status) {
  if (!status.ok()) throw Error(DiagnosticsOf(status));
}

}  // namespace trestle
