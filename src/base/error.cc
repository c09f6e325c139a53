#include "trestle/base/error.h"

#include <array>

namespace trestle {

std::string_view ToString(Cause cause) {
  constexpr std::array<std::string_view, 9> kNames = {
      "invalid",     "no-kernel", "type", "not-constant", "dynamic-shape",
      "unsupported", "limit",     "file", "internal"};
  return kNames[static_cast<int>(cause)];
}

std::string ToString(const Diagnostic& diagnostic) {
  std::string place = diagnostic.node;
  if (!diagnostic.op.empty()) place += Format(" ({})", diagnostic.op);
  if (!diagnostic.function.empty()) {
    place += Format("{}in function {}", place.empty() ? "" : " ", diagnostic.function);
  }
  if (!place.empty()) place += ": ";
  std::string text = Format("error[{}]: {}{}", diagnostic.cause, place, diagnostic.message);
  for (const std::string& note : diagnostic.notes) text += "\n  note: " + note;
  if (!diagnostic.remedy.empty()) text += "\n  remedy: " + diagnostic.remedy;
  return text;
}

Error::Error(Diagnostic diagnostic) { diagnostics_.push_back(std::move(diagnostic)); }
Error::Error(std::vector<Diagnostic> diagnostics) : diagnostics_(std::move(diagnostics)) {}

Error& Error::At(std::string_view node, std::string_view op, std::string_view function) {
  for (Diagnostic& diagnostic : diagnostics_) {
    if (!diagnostic.node.empty()) continue;
    diagnostic.node = node;
    diagnostic.op = op;
    diagnostic.function = function;
  }
  text_.clear();
  return *this;
}

const char* Error::what() const noexcept {
  if (text_.empty()) {
    for (const Diagnostic& diagnostic : diagnostics_) {
      if (!text_.empty()) text_ += '\n';
      text_ += ToString(diagnostic);
    }
  }
  return text_.c_str();
}

void internal::Throw(Cause cause, std::string message) {
  throw Error(Diagnostic{.cause = cause, .message = std::move(message)});
}

}  // namespace trestle
