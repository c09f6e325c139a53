// Getting operands into and out of HLO blocks, which pass only arrays and tokens.
#pragma once

#include <string_view>

#include "legalize/legalizer.h"

namespace trestle {

// Appends the values that the operand consists of: none for a resource or a missing operand.
void Flatten(const Legalizer& run, const Operand& operand, hlo::Values& values);
// An operand laid out as `like`, from the front of `values`, which are then dropped.
Operand Unflatten(Legalizer& run, const Operand& like, hlo::ValueSpan& values);

// An operand of the same layout that holds nothing of interest, and depends on no other block.
Operand Blank(Legalizer& run, const Operand& like);
// `operand` in a layout that has room for `other` too. One that is unset becomes zeros. Fails if
// there is no such layout; `what` names the value then.
Operand Accommodate(Legalizer& run, const Operand& operand, const Operand& other,
                    std::string_view what);
bool SameLayout(const Legalizer& run, const Operand& a, const Operand& b);

}  // namespace trestle
