#include "cli/op_flags.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/nearest.h"

namespace trestle::cli {

void OpFlags::AddTo(std::vector<Flag>& flags) {
  flags.push_back({"--target", &target, "cpu (the default), gpu or tpu"});
  flags.push_back({.names = "--tiers",
                   .destination = &tiers,
                   .help = "Lower only ops of these tiers: base, fallback, preferred",
                   .comma_separated = true});
  flags.push_back({.names = "--allow",
                   .destination = &allowed,
                   .help = "Lower only these ops",
                   .comma_separated = true});
}

CompileOptions OpFlags::options() const {
  const std::optional<Target> parsed = ParseTarget(target);
  if (!parsed) Fail("--target takes cpu, gpu or tpu, not '{}'", target);
  CompileOptions options{.target = *parsed};

  constexpr std::array kTiers = {Tier::kBase, Tier::kFallback, Tier::kPreferred};
  std::set<Tier> chosen;
  for (const std::string& name : tiers) {
    const auto* tier =
        std::ranges::find_if(kTiers, [&](Tier each) { return ToString(each) == name; });
    if (tier == kTiers.end()) Fail("--tiers takes base, fallback and preferred, not '{}'", name);
    chosen.insert(*tier);
  }
  if (!chosen.empty()) options.ops.RestrictToTiers(std::move(chosen));

  for (const std::string& name : allowed) {
    if (options.ops.Find(name) != nullptr) continue;
    std::vector<std::string_view> names;
    for (const OpSpec* row : options.ops.All()) names.push_back(row->name);
    Fail("--allow names {}, which has no lowering{}", name, DidYouMean(name, names));
  }
  if (!allowed.empty()) options.ops.RestrictToOps({allowed.begin(), allowed.end()});
  return options;
}

}  // namespace trestle::cli
