#include <wick/core/graph/record.h>
#include <wick/core/ops/blend.h>
#include <wick/kernels/blend/blend.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace {

/// The inputs are the source, the weights, the output's gradient and the places. Of the first three, the one
/// that is written is absent. The result is linear in the other two, so its gradients are again such blends.
struct Blending {
  using Part = kernels::Blend::Part;
  const char* name;
  Part written;
  int64_t sources = 0;  ///< Only if they are written.

  void list(Attributes& attributes) {
    attributes("sources", sources).identity(static_cast<uint64_t>(written));
  }

  Tensor describe(const Tensors& inputs) const {
    const Tensor& rows = inputs[written == Part::source ? 2 : 0];
    const Tensor& places = inputs[3];
    const Shape shapes[] = {{rows.size(0), sources, rows.size(2)},
                            {rows.size(0), places.size(1), places.size(2)},
                            {rows.size(0), places.size(2), rows.size(2)}};
    return planned(shapes[static_cast<int>(written)], {.device = rows.device()});
  }

  void compute(const Record& record) const {
    Tensors parts = record.inputs;
    parts[static_cast<int>(written)] = record.result();
    const Tensor& places = parts[3];
    // Shared weights have a gradient for each of `outer`, which a second derivative blends with.
    if (written != Part::weights && parts[1].size(0) != places.size(0))
      parts[3] = places.expand(parts[1].shape());
    for (Tensor& part : parts) part = part.contiguous();
    kernels::Blend op{written,
                      parts[0].size(0),
                      parts[0].size(1),
                      places.size(2),
                      parts[0].size(2),
                      static_cast<int>(places.size(1)),
                      places.size(0) == 1,
                      places.data<int64_t>(),
                      parts[0].data<float>(),
                      parts[1].data<float>(),
                      parts[2].data<float>()};
    ValuesAndIndices sorted;
    if (written == Part::source && places.device() == Device::cuda) {
      sorted = places.flatten(1).sort();
      op.sorted = sorted.values.data<int64_t>();
      op.order = sorted.indices.data<int64_t>();
    }
    kernels::run(places.device(), op);
  }

  autograd::Backward derivative(const Record& record) const {
    const Tensors& given = record.inputs;
    // Each factor is needed only for the other's gradient.
    std::vector<autograd::Saved> saved(4);
    for (int part = 0; part < 4; ++part) {
      const Tensor& other = given[part == 3 ? 3 : (6 - part - static_cast<int>(written)) % 3];
      if (part == 3 || (other.defined() && other.requires_grad())) saved[part] = autograd::Saved(given[part]);
    }
    return [*this, saved, count = given[0].defined() ? given[0].size(1) : 0](const Tensor& gradient,
                                                                             autograd::Gradients& inputs) {
      for (int part = 0; part < 3; ++part) {
        if (!inputs.wanted(part)) continue;
        Tensors parts;
        for (int each = 0; each < 4; ++each) parts.push_back(each == part ? Tensor() : saved[each]());
        parts[static_cast<int>(written)] = gradient;
        inputs.add(part, issue(Blending{name, static_cast<Part>(part), count}, std::move(parts))[0]);
      }
    };
  }
};

}  // namespace

Tensor blend(const char* name, const Tensor& source, const Tensor& places, const Tensor& weights) {
  return call(Blending{name, Blending::Part::output}, source, weights, Tensor(), places);
}

}  // namespace wick
