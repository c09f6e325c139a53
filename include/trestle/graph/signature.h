#pragma once

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "trestle/base/dtype.h"
#include "trestle/graph/attr.h"

namespace trestle {

// What an OpDef, or a function's signature, declares.
struct Signature {
  // One input or output, which stands for several tensors if it has a count or a type list.
  struct Arg {
    std::string_view name;
    std::string_view type_attr;
    std::string_view count_attr;
    std::string_view type_list_attr;
    DType type = DType::kInvalid;
    bool is_ref = false;
  };
  struct AttrRule {
    std::string_view name;
    std::string_view kind;  // Such as "int" or "list(type)".
    const Attr* fallback = nullptr;
    const Attr* allowed = nullptr;
    int64_t minimum = 0;
    bool has_minimum = false;
  };

  std::string_view name;
  absl::Span<const Arg> inputs;
  absl::Span<const Arg> outputs;
  absl::Span<const AttrRule> attrs;
  bool stateful = false;
};

// All that a node is apart from its name and its edges. Forms are immutable and shared by many
// nodes, so work that depends only on the form can be done once for each: see FormTable.
struct Form {
  std::string_view op;
  std::string_view device;
  Attrs attrs;                           // As written: without the signature's defaults.
  const Signature* signature = nullptr;  // Null for an unknown op, which is opaque.
  absl::Span<const DType> input_types;   // Both empty unless typed().
  absl::Span<const DType> output_types;
  std::string_view problem;  // How the attributes break the signature; empty if they do not.
  uint32_t id = 0;           // Small, and unique among a graph and its functions.
  bool is_call = false;      // The op is the name of a library function.
  bool has_callees = false;  // It is a call, or some attribute names a function.

  bool typed() const { return signature != nullptr && problem.empty(); }
  // An unknown op may be.
  bool stateful() const { return signature == nullptr || signature->stateful; }
  // The attribute as written, else the signature's default, else null.
  const Attr* find_attr(std::string_view key) const;
  // The same, but throws if there is none.
  const Attr& attr(std::string_view key) const;
  // How many tensors `arg` of the signature stands for.
  int count(const Signature::Arg& arg) const;
};

}  // namespace trestle
