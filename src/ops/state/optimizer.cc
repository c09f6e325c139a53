// The fused optimizer steps. Each takes its variables first, then scalars and one gradient.
#include <algorithm>

#include "ops/math/pointwise.h"

namespace trestle::ops {
namespace {

// The inputs that have the shape of the variable are the resources and the gradient.
Shapes StepShape(Op& op) {
  Shape shape;
  int input = 0;
  for (const Signature::Arg& arg : op.form().signature->inputs) {
    if (op.type(input) == kResource) {
      shape = Merge(shape, op.held_shape(input));
    } else if (arg.name == "grad" || arg.name == "delta") {
      shape = Merge(shape, op.shape(input));
    } else {
      op.RequireScalar(input);
    }
    ++input;
  }
  return {};
}

// Names a node's inputs as its signature does.
class Step {
 public:
  explicit Step(Lowering& op) : op_(op) {}

  Value operator[](std::string_view name) const {
    const int input = Find(name);
    return op_.type(input) == kResource ? op_.Read(input) : op_.input(input);
  }
  Value Set(std::string_view name, Value value) const {
    op_.Write(Find(name), value);
    return value;
  }
  Value Add(std::string_view name, Value change) const { return Set(name, (*this)[name] + change); }
  void Descend(Value change) const { Set("var", (*this)["var"] - change); }
  // Moves a running mean toward `value`, keeping the share `decay` of it.
  Value Average(std::string_view name, Value value, std::string_view decay) const {
    return Add(name, (value - (*this)[name]) * (1 - (*this)[decay]));
  }
  bool Has(std::string_view name) const { return Find(name) < op_.num_inputs(); }
  bool Flag(std::string_view name) const { return op_.attr(name).boolean(); }

 private:
  int Find(std::string_view name) const {
    const auto inputs = op_.form().signature->inputs;
    return static_cast<int>(std::ranges::find(inputs, name, &Signature::Arg::name) -
                            inputs.begin());
  }
  Lowering& op_;
};

// Moves x toward zero by `amount`, and no further.
Value Shrink(Value x, Value amount) { return Sign(x) * Max(Abs(x) - amount, 0); }

void GradientDescent(const Step& s) { s.Descend(s["delta"] * s["alpha"]); }

void Momentum(const Step& s) {
  const Value accum = s.Set("accum", (s["accum"] * s["momentum"]) + s["grad"]);
  s.Descend(s.Flag("use_nesterov") ? (s["grad"] * s["lr"]) + (accum * (s["momentum"] * s["lr"]))
                                   : accum * s["lr"]);
}

void KerasMomentum(const Step& s) {
  const Value step = s["grad"] * s["lr"];
  const Value accum = s.Set("accum", (s["accum"] * s["momentum"]) - step);
  s.Add("var", s.Flag("use_nesterov") ? (accum * s["momentum"]) - step : accum);
}

void Adagrad(const Step& s) {
  const Value accum = s.Flag("update_slots") ? s.Add("accum", Square(s["grad"])) : s["accum"];
  const Value step = s["grad"] * s["lr"];
  s.Descend(s.Has("epsilon") ? step / (Sqrt(accum) + s["epsilon"]) : step * Rsqrt(accum));
}

void AdagradDualAveraging(const Step& s) {
  const Value sum = s.Add("gradient_accumulator", s["grad"]);
  const Value squares = s.Add("gradient_squared_accumulator", Square(s["grad"]));
  const Value steps = Convert(s["global_step"], sum.type());
  const Value shrunk = Select(Gt(s["l1"], 0), Shrink(sum, s["l1"] * steps), sum);
  s.Set("var", -(s["lr"] * shrunk) / ((s["l2"] * steps * s["lr"]) + Sqrt(squares)));
}

void Adadelta(const Step& s) {
  const Value accum = s.Average("accum", Square(s["grad"]), "rho");
  const Value update =
      Sqrt(s["accum_update"] + s["epsilon"]) * Rsqrt(accum + s["epsilon"]) * s["grad"];
  s.Descend(update * s["lr"]);
  s.Average("accum_update", Square(update), "rho");
}

void Adam(const Step& s) {
  const Value rate = s["lr"] * Sqrt(1 - s["beta2_power"]) / (1 - s["beta1_power"]);
  Value m = s.Average("m", s["grad"], "beta1");
  Value v = s.Average("v", Square(s["grad"]), "beta2");
  if (s.Has("vhat")) {
    v = s.Set("vhat", Max(s["vhat"], v));
  } else if (s.Flag("use_nesterov")) {
    m = (s["grad"] * (1 - s["beta1"])) + (m * s["beta1"]);
  }
  s.Descend(m * rate / (Sqrt(v) + s["epsilon"]));
}

void AdaMax(const Step& s) {
  const Value m = s.Average("m", s["grad"], "beta1");
  const Value v = s.Set("v", Max(s["beta2"] * s["v"], Abs(s["grad"])));
  s.Descend(s["lr"] / (1 - s["beta1_power"]) * (m / (v + s["epsilon"])));
}

void RmsProp(const Step& s) {
  Value variance = s.Average("ms", Square(s["grad"]), "rho");
  if (s.Has("mg")) variance = variance - Square(s.Average("mg", s["grad"], "rho"));
  s.Descend(s.Set(
      "mom", (s["mom"] * s["momentum"]) + (s["grad"] * s["lr"] / Sqrt(variance + s["epsilon"]))));
}

void Ftrl(const Step& s) {
  const Value var = s["var"];
  const Value lr = s["lr"];
  const Value grad = s.Has("l2_shrinkage") ? s["grad"] + (2 * s["l2_shrinkage"] * var) : s["grad"];
  const Value before = Pow(s["accum"], -s["lr_power"]);
  const Value after = Pow(s.Add("accum", Square(s["grad"])), -s["lr_power"]);
  const bool scaled = s.Flag("multiply_linear_by_lr");
  const Value linear = s.Add("linear", scaled ? (grad * lr) - ((after - before) * var)
                                              : grad - ((after - before) / lr * var));
  const Value l1 = scaled ? s["l1"] * lr : s["l1"];
  const Value quadratic = scaled ? after + (2 * s["l2"] * lr) : (after / lr) + (2 * s["l2"]);
  s.Set("var", Select(Gt(Abs(linear), l1), ((Sign(linear) * l1) - linear) / quadratic, 0));
}

void Proximal(const Step& s, Value grad, Value rate) {
  const Value moved = s["var"] - (grad * rate);
  s.Set("var",
        Select(Gt(s["l1"], 0), Shrink(moved, rate * s["l1"]), moved) / (1 + (s["l2"] * rate)));
}

void ProximalGradientDescent(const Step& s) { Proximal(s, s["delta"], s["alpha"]); }

void ProximalAdagrad(const Step& s) {
  Proximal(s, s["grad"], s["lr"] * Rsqrt(s.Add("accum", Square(s["grad"]))));
}

Value SignAgreement(const Step& s) {
  return s["sign_decay"] * Sign(s["grad"]) * Sign(s.Average("m", s["grad"], "beta"));
}

void AddSign(const Step& s) { s.Descend(s["lr"] * (s["alpha"] + SignAgreement(s)) * s["grad"]); }

void PowerSign(const Step& s) {
  s.Descend(s["lr"] * Exp(s["logbase"] * SignAgreement(s)) * s["grad"]);
}

template <void (*kApply)(const Step&)>
constexpr OpSpec Row(std::string_view name, TypeSet types = kFloats) {
  return {.name = name,
          .tier = kFallback,
          .types = types,
          .traits = kReadsResource | kWritesResource,
          .shape = StepShape,
          .lower = [](Lowering& op) -> Results {
            kApply(Step(op));
            return {};
          }};
}

constexpr TypeSet kInexact = kFloats | kComplexes;

constexpr OpSpec kOps[] = {
    Row<GradientDescent>("ResourceApplyGradientDescent", kInexact),
    Row<Momentum>("ResourceApplyMomentum", kInexact),
    Row<KerasMomentum>("ResourceApplyKerasMomentum", kInexact),
    Row<Adagrad>("ResourceApplyAdagrad", kInexact),
    Row<Adagrad>("ResourceApplyAdagradV2", kInexact),
    Row<AdagradDualAveraging>("ResourceApplyAdagradDA"),
    Row<Adadelta>("ResourceApplyAdadelta", kInexact),
    Row<Adam>("ResourceApplyAdam", kInexact),
    Row<Adam>("ResourceApplyAdamWithAmsgrad"),
    Row<AdaMax>("ResourceApplyAdaMax"),
    Row<RmsProp>("ResourceApplyRMSProp", kInexact),
    Row<RmsProp>("ResourceApplyCenteredRMSProp", kInexact),
    Row<Ftrl>("ResourceApplyFtrl"),
    Row<Ftrl>("ResourceApplyFtrlV2"),
    Row<ProximalGradientDescent>("ResourceApplyProximalGradientDescent"),
    Row<ProximalAdagrad>("ResourceApplyProximalAdagrad"),
    Row<AddSign>("ResourceApplyAddSign"),
    Row<PowerSign>("ResourceApplyPowerSign"),
};

}  // namespace

OpFamily OptimizerOps() { return kOps; }

}  // namespace trestle::ops
