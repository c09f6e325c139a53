#include "trestle/check.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/counted.h"
#include "graph/debug_info.h"
#include "tools/text.h"
#include "trestle/base/status.h"

namespace trestle {
namespace {

using Obstacle = CheckReport::Obstacle;

struct Advice {
  std::string_view heading;
  std::string_view remedy;  // For an obstacle that brings none of its own.
};

Advice AdviceOn(Cause cause) {
  switch (cause) {
    case Cause::kInvalid:
      return {"Invalid input", ""};
    case Cause::kNoKernel:
      return {"Ops without a lowering",
              "feed the node's output, or fetch a tensor before it; in a cluster, mark it for "
              "outside compilation"};
    case Cause::kType:
      return {"Element types that cannot be lowered",
              "cast to a type that the op takes, or leave this part of the graph on the host"};
    case Cause::kNotConstant:
      return {"Operands that are not known at compile time",
              "compute the operand from constants and static shapes alone"};
    case Cause::kDynamicShape:
      return {"Sizes that are not known at compile time",
              "give the feeds their sizes, or pad the tensor to a fixed size"};
    case Cause::kUnsupported:
      return {"Uses that cannot be lowered faithfully",
              "express the step in another way, or leave it on the host"};
    case Cause::kLimit:
      return {"Limits that are passed", "see docs/limits.md"};
    case Cause::kFile:
      return {"Files that cannot be read", ""};
    case Cause::kInternal:
      break;
  }
  return {"Faults in Trestle", "please report this, with the graph"};
}

std::string Place(const Obstacle& obstacle) {
  std::string place = obstacle.node;
  if (!obstacle.op.empty()) place += Format(" ({})", obstacle.op);
  if (!obstacle.function.empty()) place += Format(" in {}", obstacle.function);
  return place.empty() ? place : place + ": ";
}

// A remedy that several obstacles in a row share is printed once, after the last.
std::string Describe(absl::Span<const Obstacle> group) {
  std::string text = Format("\n{} ({}):\n", AdviceOn(group[0].cause).heading, group.size());
  for (const Obstacle& obstacle : group) {
    text += Format("  {}{}\n", Place(obstacle), obstacle.message);
    if (!obstacle.source.empty()) text += Format("    made at {}\n", obstacle.source);
    for (const std::string& note : obstacle.notes) text += Format("    {}\n", note);
    const bool last = &obstacle == &group.back() || (&obstacle + 1)->remedy != obstacle.remedy;
    if (last && !obstacle.remedy.empty()) text += Format("  Remedy: {}\n", obstacle.remedy);
  }
  return text;
}

}  // namespace

CheckReport ReportOf(const absl::Status& failure, Target target, const Model* model) {
  CheckReport report{.target = target};
  if (failure.ok()) return report;
  const SourceLines sources = model == nullptr ? SourceLines() : SourceLines(*model);
  for (Diagnostic& diagnostic : DiagnosticsOf(failure)) {
    if (diagnostic.remedy.empty()) diagnostic.remedy = AdviceOn(diagnostic.cause).remedy;
    std::string source = sources.Of(diagnostic.node, diagnostic.function);
    report.obstacles.push_back({std::move(diagnostic), std::move(source)});
  }
  std::ranges::stable_sort(report.obstacles, {},
                           [](const Obstacle& each) { return std::tie(each.cause, each.op); });
  return report;
}

CheckReport Check(const Model& model, const Selection& selection, const CompileOptions& options) {
  const absl::StatusOr<Compiled> compiled = Guarded([&] {
    return OrThrow(Compile(model.graph, OrThrow(Select(model, selection)).interface, options));
  });
  CheckReport report = ReportOf(compiled.status(), options.target, &model);
  if (compiled.ok()) report.unchecked = compiled->unchecked;
  return report;
}

std::string ToString(const CheckReport& report) {
  const int64_t count = std::ssize(report.obstacles);
  std::string text = count == 0 ? Format("The graph compiles for {}.\n", report.target)
                                : Format("The graph does not compile for {}: {}.\n", report.target,
                                         Counted(count, "obstacle"));
  for (absl::Span<const Obstacle> rest = report.obstacles; !rest.empty();) {
    size_t length = 1;
    while (length < rest.size() && rest[length].cause == rest[0].cause) ++length;
    text += Describe(rest.first(length));
    rest.remove_prefix(length);
  }
  if (!report.unchecked.empty()) text += "\nChecks that the module leaves out:\n";
  for (const std::string& node : report.unchecked) text += Format("  {}\n", node);
  return text;
}

std::string ToJson(const CheckReport& report) {
  const auto print = [](const Obstacle& each) {
    return Format(R"({{"cause": {}, "node": {}, "op": {}, "function": {}, "source": {}, )"
                  R"("message": {}, "notes": {}, "remedy": {}}})",
                  Quoted(ToString(each.cause)), Quoted(each.node), Quoted(each.op),
                  Quoted(each.function), Quoted(each.source), Quoted(each.message),
                  JsonArray(each.notes, "", Quoted), Quoted(each.remedy));
  };
  return Format(
      "{{\n  \"target\": {},\n  \"compiles\": {},\n  \"obstacles\": {},\n  \"unchecked\": {}\n}}\n",
      Quoted(ToString(report.target)), report.compiles(), JsonArray(report.obstacles, "  ", print),
      JsonArray(report.unchecked, "  ", Quoted));
}

}  // namespace trestle
