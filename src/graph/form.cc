#include "graph/form.h"

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle {
namespace {

void CheckAllowed(const Attr& attr, const Attr& allowed) {
  const auto check = [&](auto values, auto choices) {
    for (const auto& value : values) {
      Require(std::ranges::contains(choices, value), "attribute {} is {}, but must be one of {}",
              attr.key(), attr, allowed);
    }
  };
  if (allowed.kind() == Attr::Kind::kType) {
    if (attr.is_list()) return check(attr.types(), allowed.types());
    check(std::array{attr.type()}, allowed.types());
  } else if (allowed.kind() == Attr::Kind::kString) {
    if (attr.is_list()) return check(attr.strings(), allowed.strings());
    check(std::array{attr.string()}, allowed.strings());
  }
}

void CheckAttr(const Form& form, const Signature::AttrRule& rule) {
  const Attr* attr = FindAttr(form.attrs, rule.name);
  if (attr == nullptr) {
    // A function keeps the order of its arguments and results itself.
    const bool implied = rule.name == "index" && (form.op == "_Arg" || form.op == "_Retval");
    Require(rule.fallback != nullptr || implied, "attribute {} ({}) is missing", rule.name,
            rule.kind);
    return;
  }
  if (attr->kind() == Attr::Kind::kPlaceholder) return;
  if (rule.allowed != nullptr) CheckAllowed(*attr, *rule.allowed);
  if (rule.has_minimum) {
    const int64_t value = attr->is_list() ? static_cast<int64_t>(attr->size()) : attr->integer();
    Require(value >= rule.minimum, "attribute {} is {}, but {} must be at least {}", rule.name,
            *attr, attr->is_list() ? "its length" : "it", rule.minimum);
  }
}

absl::Span<const DType> TypesOf(const Form& form, absl::Span<const Signature::Arg> args,
                                Arena& arena) {
  absl::InlinedVector<DType, 16> types;
  for (const Signature::Arg& arg : args) {
    if (arg.type_list_attr.empty()) {
      types.insert(types.end(), form.count(arg),
                   arg.type_attr.empty() ? arg.type : form.attr(arg.type_attr).type());
    } else {
      const absl::Span<const DType> listed = form.attr(arg.type_list_attr).types();
      types.insert(types.end(), listed.begin(), listed.end());
    }
    Require(types.size() <= kMaxPorts, "it has more than {} inputs or outputs", kMaxPorts);
  }
  return arena.Copy(types);
}

}  // namespace

const Attr* Form::find_attr(std::string_view key) const {
  if (const Attr* attr = FindAttr(attrs, key)) return attr;
  if (signature == nullptr) return nullptr;
  const auto* rule = std::ranges::find(signature->attrs, key, &Signature::AttrRule::name);
  return rule == signature->attrs.end() ? nullptr : rule->fallback;
}

const Attr& Form::attr(std::string_view key) const {
  const Attr* found = find_attr(key);
  if (found == nullptr) Fail("attribute {} is missing", key);
  return *found;
}

int Form::count(const Signature::Arg& arg) const {
  if (!arg.type_list_attr.empty()) return static_cast<int>(attr(arg.type_list_attr).types().size());
  if (arg.count_attr.empty()) return 1;
  const int64_t count = attr(arg.count_attr).integer();
  Require(count >= 0 && count <= kMaxPorts, "attribute {} is {}, but must be from 0 to {}",
          arg.count_attr, count, kMaxPorts);
  return static_cast<int>(count);
}

void ResolveTypes(Form& form, Arena& arena) {
  form.input_types = {};
  form.output_types = {};
  form.problem = {};
  if (form.signature == nullptr) return;
  try {
    for (const Signature::AttrRule& rule : form.signature->attrs) CheckAttr(form, rule);
    const absl::Span<const DType> input_types = TypesOf(form, form.signature->inputs, arena);
    form.output_types = TypesOf(form, form.signature->outputs, arena);
    form.input_types = input_types;
  } catch (const Error& error) {
    form.problem = arena.Keep(error.diagnostics().front().message);
  }
}

}  // namespace trestle
