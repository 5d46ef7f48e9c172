// Every operator on random inputs and attributes, of which most make no sense.
#include <cmath>
#include <sstream>

#include <wick/data/onnx/operators/table.h>
#include <wick/tests/onnx/little_memory.h>
#include <wick/tests/onnx/sketch.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/dice.h>

namespace wick::test {
namespace {

int64_t random_integer(Dice& dice) {
  if (!dice.one_in(10)) return dice.among({-2, -1, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3});
  return dice.among<int64_t>(
      {INT64_MIN, INT64_MAX, INT32_MIN, int64_t{INT32_MAX} + 2, int64_t{1} << 40, -9, 9});
}

float random_real(Dice& dice) {
  return dice.one_in(8) ? dice.among<float>({0, -1, 1e30F, 1e-30F, INFINITY, NAN})
                        : dice.among({0.5F, 1.0F, 2.0F});
}

onnx::Attribute random_attribute(Dice& dice, const std::string& name, int dims) {
  const auto is_among = [&](const std::string& words) {
    return words.find(" " + name + " ") != std::string::npos;
  };
  if (is_among(
          " alpha beta gamma bias epsilon lambd scale softcap cubic_coeff_a extrapolation_value min max "))
    return {name, random_real(dice)};
  if (name.ends_with("mode") || is_among(" auto_pad direction reduction equation ")) {
    const char* text = dice.among({"linear", "cubic", "reflect", "wrap", "CRD", "SAME_UPPER", "SAME_LOWER",
                                   "add", "bidirectional", "RIGHT", "tf_crop_and_resize", "...i,...i"});
    if (!dice.one_in(4)) return {name, std::string(text)};
  }
  if (!is_among(" axes perm pads strides dilations kernel_shape output_padding output_shape split starts "
                "ends shape "))
    return {name, random_integer(dice)};
  Shape numbers(std::max(dice.among({dims - 2, dims - 2, 2 * dims - 4, dims, 1}), 0));
  for (int64_t& number : numbers) number = dice.one_in(3) ? random_integer(dice) : dice.between(1, 2);
  return {name, numbers};
}

/// Most are like the first input, or are lists where the host reads them.
Tensor random_input(Dice& dice, char role, const Shape& usual) {
  const auto dims = static_cast<int64_t>(usual.size());
  Shape shape = usual;
  if (role == 'h') shape = dice.among<Shape>({{}, {1}, {dims}, {dims}, {2 * dims}});
  if (role != 'h' && dice.one_in(3)) {
    shape.resize(dice.between(0, 3));
    for (int64_t& size : shape) size = dice.among({0, 1, 2, 2, 2, 2, 4});
  }
  if (dice.between(1, 5) <= (role == 'h' ? 1 : 4)) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = role == 'h' ? random_real(dice) : dice.between(-8, 8) / 4.0;
    return Tensor::from(values, shape);
  }
  const Tensor whole = Tensor::empty(shape, {DType::int64});
  for (int64_t i = 0; i < whole.numel(); ++i)
    whole.data<int64_t>()[i] = role == 'h' ? random_integer(dice) : dice.between(-2, 2);
  return whole.to(
      dice.among({DType::int64, DType::int64, DType::int64, DType::int64, DType::uint8, DType::boolean}));
}

/// Throws an Error for nonsense. Otherwise it checks that a frozen graph on the device gives the same.
void run_random_node(const onnx::Operator& op, Dice& dice, Device device) {
  Shape usual(dice.between(0, 5));
  for (int64_t& size : usual) size = dice.one_in(25) ? 0 : dice.among({1, 2, 2, 2, 2, 2, 3});
  Sketch s;
  Names names;
  std::vector<Tensor> inputs;
  for (size_t i = 0; op.role(i) != 0 && (i == 0 || !dice.one_in(4)); ++i) {
    const Tensor tensor = random_input(dice, op.role(i), usual);
    const bool is_stored = dice.one_in(2);
    if (!is_stored) inputs.push_back(tensor);
    names.push_back(is_stored ? s.stored(tensor)
                              : s.input(tensor.shape(), onnx::element_type_of(tensor.dtype())));
    if (i > 0 && dice.one_in(8)) names.back().clear();
  }
  std::vector<onnx::Attribute> attributes;
  std::istringstream words{std::string(op.attributes)};
  for (std::string name; words >> name;) {
    if (name == "kernel_shape" ? op.name.ends_with("Pool") : dice.one_in(3))
      attributes.push_back(random_attribute(dice, name, static_cast<int>(usual.size())));
  }
  const std::string result =
      s(std::string(op.name), names, attributes, dice.one_in(6) ? dice.between(2, 4) : 1);
  const Graph graph = s.output(s("Cast", {result}, {{"to", int64_t{1}}})).load(dice.among({11, 18, 23}));
  const Tensor plain = graph.run(inputs)[0];
  INFO(graph);
  if (op.kind == onnx::Operator::random || plain.numel() > 1000) return;
  for (Tensor& input : inputs) input = input.to(device);
  Tensor frozen;
  REQUIRE_NOTHROW(frozen = graph.to(device).freeze().run(inputs)[0]);
  CHECK(close(frozen, plain, {1e-4, 1e-4}));
}

TEST_CASE("a random node gets an Error, or gives the same result frozen or not") {
  const Device device = EACH_DEVICE();
  const LittleMemory limit;
  const std::vector<const onnx::Operator*> operators = onnx::standard_operators();
  int refused = 0;
  const int rounds = sweep_rounds(device == Device::cpu ? 6000 : 2000);
  for (int round = 0; round < rounds; ++round) {
    INFO("round " << round);
    Dice dice(round);
    try {
      run_random_node(*operators[round % operators.size()], dice, device);
    } catch (const Error&) {  // Any other exception, or a crash, fails the test.
      ++refused;
    }
  }
  CHECK(refused < rounds * 3 / 4);
}

}  // namespace
}  // namespace wick::test
