// Inside Trestle, and inside the passes and ops that users add, bad input throws Error. Every
// function that returns absl::Status or absl::StatusOr catches it.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "trestle/base/dtype.h"
#include "trestle/base/shape.h"

namespace trestle {

enum class Cause : uint8_t {
  kInvalid,       // The input is wrong; TensorFlow would refuse it too.
  kNoKernel,      // The op has no lowering, or the caller has ruled it out.
  kType,          // The op or the target does not take this element type.
  kNotConstant,   // An operand is needed at compile time, and is not known then.
  kDynamicShape,  // A size is needed at compile time, and is not known then.
  kUnsupported,   // Valid, but it cannot be lowered or rewritten faithfully.
  kLimit,         // Past a limit in limits.h.
  kFile,          // A file cannot be read or written.
  kInternal,      // A fault in Trestle, or in an op or pass that was added to it.
};

// One obstacle. Whatever does not apply is empty.
struct Diagnostic {
  Cause cause = Cause::kInvalid;
  std::string message;
  std::string node;
  std::string op;
  std::string function;
  std::vector<std::string> notes;
  std::string remedy;
};

std::string_view ToString(Cause cause);
// "error[cause]: node (Op) in function: message", then a line for each note and the remedy.
std::string ToString(const Diagnostic& diagnostic);

// Every obstacle that one step found; at least one.
class Error : public std::exception {
 public:
  explicit Error(Diagnostic diagnostic);
  explicit Error(std::vector<Diagnostic> diagnostics);

  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }
  // Names the place in each diagnostic that has none yet.
  Error& At(std::string_view node, std::string_view op, std::string_view function = {});
  const char* what() const noexcept override;

 private:
  std::vector<Diagnostic> diagnostics_;
  mutable std::string text_;
};

namespace internal {
template <typename T>
decltype(auto) Printable(const T& value) {
  if constexpr (requires { ToString(value); }) {
    return ToString(value);
  } else {
    return (value);
  }
}
template <typename T>
using Printed = decltype(Printable(std::declval<const T&>()));

[[noreturn]] void Throw(Cause cause, std::string message);
}  // namespace internal

// A fmt pattern, checked at compile time. Arguments that have a ToString print through it.
template <typename... Args>
using Pattern = fmt::format_string<internal::Printed<Args>...>;

template <typename... Args>
std::string Format(Pattern<Args...> pattern, const Args&... args) {
  return fmt::format(pattern, internal::Printable(args)...);
}

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Cause cause, Pattern<Args...> pattern,
                                                 const Args&... args) {
  internal::Throw(cause, Format<Args...>(pattern, args...));
}

template <typename... Args>
[[noreturn]] void Fail(Pattern<Args...> pattern, const Args&... args) {
  Fail<Args...>(Cause::kInvalid, pattern, args...);
}

// Nothing is formatted while `holds` is true, so pass shapes and types as they are.
template <typename... Args>
void Require(bool holds, Pattern<Args...> pattern, const Args&... args) {
  if (!holds) [[unlikely]] {
    Fail<Args...>(Cause::kInvalid, pattern, args...);
  }
}

template <typename... Args>
void Require(bool holds, Cause cause, Pattern<Args...> pattern, const Args&... args) {
  if (!holds) [[unlikely]] {
    Fail<Args...>(cause, pattern, args...);
  }
}

}  // namespace trestle
