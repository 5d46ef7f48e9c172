#include <wick/tests/layers/pytorch_results.h>
#include <wick/tests/layers/training.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/strict.h>
#include <wick/wick.h>

namespace wick::test::layers {
namespace {

TEST_CASE("layers have PyTorch's initial weights and outputs") {
  const Device device = EACH_DEVICE();
  const Strict strict;
  const Tensor x = seeded({2, 4, 6}, 1, {.device = device});
  manual_seed(2);
  nn::Sequential images{nn::ConvTranspose2d(2, 4, 2, {.stride = 2}), nn::GroupNorm(2, 4), nn::LeakyReLU(0.2),
                        nn::PixelShuffle(2), nn::Flatten()};
  CHECK(close(images.to(device)(x.view({2, 2, 3, 4})).slice(1, 0, 9), kPyTorch["image layers"],
              {.absolute = 1e-5}));
  nn::Sequential words{nn::Embedding(5, 6, 0), nn::Conv1d(4, 3, 2), nn::LayerNorm(5), nn::Softplus()};
  CHECK(close(words.to(device)(Tensor::arange(4, {DType::int64, device}).unsqueeze(0)),
              kPyTorch["word layers"], {.absolute = 1e-5}));

  nn::MultiheadAttention attention(6, 2);
  attention.to(device);
  CHECK(close(attention(x), kPyTorch["self-attention"], {.absolute = 1e-5}));
  const Tensor hidden = Tensor::eye(4, 2, {DType::uint8, device});
  CHECK(close(attention.attend(x * 2, x, x + 1, {.key_padding_mask = hidden}), kPyTorch["masked attention"],
              {.absolute = 1e-5}));
}

TEST_CASE("each LeakyReLU keeps its own slope in a fused pass, and a Linear of many rows fuses too") {
  const Device device = EACH_DEVICE();
  const Strict strict;
  const auto run = [&](bool fused) {
    manual_seed(1);
    nn::set_fusion(fused);
    nn::Sequential model{nn::Conv2d(3, 8, 3),  nn::LeakyReLU(0.5),
                         nn::BatchNorm2d(8),   nn::LeakyReLU(0.25),
                         nn::Conv2d(8, 8, 1),  nn::BatchNorm2d(8),
                         nn::LeakyReLU(0.125), nn::Conv2d(8, 8, 1),
                         nn::LeakyReLU(2),     nn::MaxPool2d(2, {.ceil_mode = true}),
                         nn::Linear(3, 8),     nn::SiLU()};
    return forward_and_backward(model.to(device), seeded({2, 3, 7, 7}, 1, {.device = device}));
  };
  const NamedTensors apart = run(false);
  CHECK(all_close(run(true), apart, 1e-4));
}

TEST_CASE("dropout2d drops whole channels, and stochastic_depth whole samples") {
  const Tensor x = Tensor::ones({40, 8, 2, 3}, {.device = EACH_DEVICE()});
  for (const auto& [dropped, rest] :
       {std::pair(nn::dropout2d(x, 0.75), 2), std::pair(nn::stochastic_depth(x, 0.75), 1)}) {
    CHECK(equal(dropped.flatten(rest).amax(-1), dropped.flatten(rest).amin(-1)));
    CHECK(dropped.eq(0).logical_or(dropped.eq(4)).all().item() == 1);
    CHECK(dropped.mean().item() == Approx(1).margin(0.75));
  }
  CHECK(nn::StochasticDepth(0.5).eval()(x).is(x));
}

TEST_CASE("element-wise losses refuse targets of other shapes, and probabilities outside 0 to 1") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Tensor x = Tensor::full({2, 2}, 0.5, options);
  for (const auto loss : {nn::mse_loss, nn::l1_loss, nn::smooth_l1_loss, nn::binary_cross_entropy,
                          nn::binary_cross_entropy_with_logits, nn::kl_div}) {
    CHECK_ERROR(loss(x, x[0], {}), "the target [2] must have the input's shape, [2, 2]");
    CHECK_ERROR(loss(x, x.slice(1, 1), {}), "the target [2, 1]");
    CHECK(equal(loss(x, Tensor::ones({}, options), {}), loss(x, Tensor::ones({2, 2}, options), {})));
  }
  for (const double bad : {255.0, -0.5, std::nan("")}) {
    const Tensor values = Tensor::from({0, bad, 1, bad}, {2, 2}, options);
    CHECK_ERROR(nn::binary_cross_entropy(x, values).item(), "from 0 to 1, but 2 of the pairs");
    CHECK_ERROR(nn::binary_cross_entropy(values, x).item(), "from 0 to 1, but 2 of the pairs");
  }
}

TEST_CASE("an embedding's result is contiguous for transposed indices and a padding row") {
  const Device device = EACH_DEVICE();
  const Tensor weight = Tensor::ones({3, 4}, {.device = device, .requires_grad = true});
  CHECK(
      nn::embedding(Tensor::ones({2, 3}, {DType::int64, device}).transpose(0, 1), weight, 0).is_contiguous());
}

TEST_CASE("a weighted mean error is divided by the weights' sum") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Tensor x = Tensor::from({1, 2, 3, 4}, {2, 2}, options);
  const Tensor zeros = Tensor::zeros_like(x);
  CHECK(nn::mse_loss(x, zeros, {.weight = Tensor::from({1, 0, 0, 0}, {2, 2}, options)}).item() == 1);
  CHECK(nn::l1_loss(x, zeros, {.weight = Tensor::from({3, 1}, {2}, options)}).item() == 2.25);
  CHECK(nn::l1_loss(x, zeros, {.weight = zeros}).item() == 0);
}

TEST_CASE("attention's scores are never rounded to 16 bits") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  const TensorOptions options{dtype, EACH_DEVICE()};
  // The scores are 131,072 and one more, which float16 can't hold and bfloat16 can't tell apart.
  const Tensor query = Tensor::from({512, 1}, {1, 1, 2}, options);
  const Tensor keys = Tensor::from({256, 0, 256, 1}, {1, 2, 2}, options);
  const Tensor values = Tensor::from({0, 1}, {1, 2, 1}, options);
  const Autocast autocast(GENERATE(false, true) ? dtype : DType::float32);
  const Tensor mixed = nn::scaled_dot_product_attention(query, keys, values, {.scale = 1});
  CHECK(mixed.dtype() == dtype);
  CHECK(mixed.item() == Approx(1 / (1 + std::exp(-1))).margin(0.005));
}

TEST_CASE("a loss takes a probability of 0 or 1, refuses a larger target, and sums up any targets") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Tensor p = Tensor::from({0, 1}, {2}, options).requires_grad_();
  const Tensor losses =
      nn::binary_cross_entropy(p, Tensor::ones({2}, options), {.reduction = nn::Reduction::none});
  losses.sum().backward();
  CHECK(equal(losses, {100, 0}));
  CHECK(close(p.grad(), {-1e12, 0}));
  CHECK_ERROR(nn::mse_loss(p.unsqueeze(1), p), "mse_loss", "[2]", "[2, 1]");
  CHECK(nn::mse_loss(p.slice(0, 0, 0), p.slice(0, 0, 0)).item() == 0);

  const Tensor sums = Tensor::zeros({3}, options);
  const Tensor loss = nn::cross_entropy(Tensor::eye(3, 3, options), Tensor::eye(3, 3, options).flip(0),
                                        {.loss_and_correct = sums});
  CHECK(close(sums, {3 * loss.item(), 1, 3}));
}

TEST_CASE("the initializers give their distributions") {
  namespace init = nn::init;
  manual_seed(1);
  const Tensor weight =
      Tensor::empty({40, 30, 3, 3}, {.layout = Layout::channels_last, .requires_grad = true});
  const auto deviation = [](const Tensor& filled) { return filled.std().item(); };
  CHECK(deviation(init::kaiming_normal_(weight, {.mode = init::Fan::out})) ==
        Approx(std::sqrt(2. / 360)).epsilon(0.03));
  CHECK(deviation(init::kaiming_uniform_(weight, {.a = 1})) == Approx(std::sqrt(1. / 270)).epsilon(0.03));
  CHECK(deviation(init::xavier_uniform_(weight, 2)) == Approx(2 * std::sqrt(2. / 630)).epsilon(0.03));
  // The means of a standard normal from 1 to 3, and from -9 to -8.
  CHECK(init::trunc_normal_(weight, {1, 2, 3, 7}).mean().item() == Approx(1 + 2 * 1.51005).margin(0.03));
  CHECK((weight.amin().item() >= 3 && weight.amax().item() <= 7));
  CHECK(init::trunc_normal_(weight, {.a = -9, .b = -8}).mean().item() == Approx(-8.1212).margin(0.01));

  const Tensor rows = init::orthogonal_(weight, 2).flatten(1);
  CHECK(close(matmul(rows, rows.transpose(0, 1)), Tensor::eye(40) * 4, {.absolute = 1e-5}));
  const Tensor tall = init::orthogonal_(Tensor::empty({9, 4}));
  CHECK(close(matmul(tall.transpose(0, 1), tall), Tensor::eye(4), {.absolute = 1e-5}));
  const Tensor images = seeded({1, 4, 5, 5}, 1);
  CHECK(
      close(nn::conv2d(images, init::dirac_(Tensor::empty({4, 2, 3, 3}), 2), {}, {.padding = 1, .groups = 2}),
            images));
}

}  // namespace
}  // namespace wick::test::layers
