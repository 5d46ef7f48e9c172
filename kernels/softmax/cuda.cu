#include <wick/kernels/softmax/cuda.h>

namespace wick::kernels {
namespace {

template <class T>
__global__ void __launch_bounds__(kBlock) softmax_kernel(Softmax op, UsualTeams<T> teams) {
  for_each_row(teams, [&](const auto& team) {
    auto pass = team.passes([&](auto piece) { return piece.template of<T>(op.input); });
    RunningNormalizer running;
    pass([&](auto /*piece*/, const auto& x) { running.add(x.unpack()); });
    const Normalizer normalize = running.of_row(team);
    pass([&](auto piece, const auto& x) {
      auto y = x.unpack();
      if (op.logarithm) {
        for (float& value : y.values) value = normalize(value);
      } else {
        for (float& value : y.values) value = normalize.probability(value, DecayFor<T>());
      }
      piece.template put<T>(op.output, y);
    });
  });
}

template <class T, int N>
struct OutputAndGradient {
  Stored<T, N> y, dy;
};

template <class T>
__global__ void __launch_bounds__(kBlock) softmax_gradient_kernel(SoftmaxGradient op, UsualTeams<T> teams) {
  const bool logarithm = op.forward.logarithm;
  for_each_row(teams, [&](const auto& team) {
    auto pass = team.passes([&]<int N>(RowPiece<N> piece) {
      return OutputAndGradient<T, N>{piece.template of<T>(op.forward.output),
                                     piece.template of<T>(op.output_gradient)};
    });
    float total = 0;
    pass([&]<int N>(RowPiece<N> /*piece*/, const auto& held) {
      const auto y = logarithm ? filled<N>(1) : held.y.unpack();
      const auto dy = held.dy.unpack();
      for (int i = 0; i < N; ++i) total += dy[i] * y[i];
    });
    total = team.reduce(total);
    pass([&]<int N>(RowPiece<N> piece, const auto& held) {
      const auto y = held.y.unpack();
      auto gradient = held.dy.unpack();
      if (logarithm) {
        for (int i = 0; i < N; ++i) gradient[i] = log_softmax_gradient(y[i], gradient[i], total);
      } else {
        for (int i = 0; i < N; ++i) gradient[i] = softmax_gradient(y[i], gradient[i], total);
      }
      piece.template put<T>(op.input_gradient, gradient);
    });
  });
}

}  // namespace

void Softmax::cuda(const Stream& stream) const {
  with_floating_type(dtype, [&]<class T>() {
    const UsualTeams<T> teams(RowLayout::strided(rows, columns, stride), common_phase<T>({input, output}));
    launch(softmax_kernel<T>, teams.blocks(), kBlock, 0, stream, *this, teams);
  });
}

void SoftmaxGradient::cuda(const Stream& stream) const {
  with_floating_type(forward.dtype, [&]<class T>() {
    const UsualTeams<T> teams(RowLayout::strided(forward.rows, forward.columns, forward.stride),
                              common_phase<T>({forward.output, output_gradient, input_gradient}));
    launch(softmax_gradient_kernel<T>, teams.blocks(), kBlock, 0, stream, *this, teams);
  });
}

}  // namespace wick::kernels
