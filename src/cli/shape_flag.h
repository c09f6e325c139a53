#pragma once

#include <string>

#include "trestle/base/shape.h"

namespace trestle::cli {

struct NamedShape {
  std::string name;
  Shape shape;
};

// "x:1=2,?,3". Nothing after the sign is a scalar, and a name alone leaves the shape unknown.
NamedShape ParseNamedShape(const std::string& text);

}  // namespace trestle::cli
