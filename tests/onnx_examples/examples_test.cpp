// Trains each example for a few steps. It leaves the run's model.onnx for ONNX Runtime, with what the
// example's own model gives with the run's weights, at another batch size.
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/download.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/saved_graphs.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/temporary_folder.h>
#include <wick/wick.h>

// An example is one file, so this is the only way to its model.
// NOLINTBEGIN(bugprone-suspicious-include)
// clang-format off
namespace dcgan {
#include <wick/apps/examples/dcgan.cpp>
}
namespace diffusion {
#include <wick/apps/examples/diffusion.cpp>
}
namespace lstm {
#include <wick/apps/examples/lstm.cpp>
}
namespace own_task {
#include <wick/apps/examples/own_task.cpp>
}
namespace unet {
#include <wick/apps/examples/unet.cpp>
}
namespace vae {
#include <wick/apps/examples/vae.cpp>
}
namespace vit {
#include <wick/apps/examples/vit.cpp>
}
namespace wgan_gp {
#include <wick/apps/examples/wgan_gp.cpp>
}
// clang-format on
// NOLINTEND(bugprone-suspicious-include)

namespace wick::test {
namespace {

using Tensors = std::vector<Tensor>;

/// `data` is a name in the working directory, where the script has put made-up data.
void keep_example(const std::string& name, int (*run)(int, char**), const std::string& data,
                  nn::Module& model, const Tensors& inputs,
                  const std::function<Tensors()>& outputs = nullptr) {
  REQUIRE(keeps_onnx_cases());
  const TemporaryFolder folder;
  std::vector<std::string> words{name,           "--out",         folder.path(),    "--data",
                                 data,           "--max-steps=5", "--batch-size=8", "--device=cpu",
                                 "--no-download"};
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  REQUIRE(run(static_cast<int>(arguments.size()), arguments.data()) == 0);
  model.load_state_dict(data::load_weights(folder / "model.safetensors").tensors);
  model.eval();
  const NoGrad no_grad;
  std::filesystem::copy(folder / "model.onnx",
                        keep_onnx_case(name, inputs, outputs ? outputs() : Tensors{model(inputs[0])}));
}

TEST_CASE("leave the examples' models for ONNX Runtime") {
  const Tensor digits = seeded({3, 1, 28, 28}, 0);
  const auto keep = [](const char* name, int (*run)(int, char**), nn::Sequential model, const Tensor& input) {
    keep_example(name, run, ".", model, {input});
  };
  keep("dcgan", dcgan::main, dcgan::make_generator(0), seeded({3, dcgan::kLatent, 1, 1}, 1));
  keep("wgan_gp", wgan_gp::main, wgan_gp::make_generator(0), seeded({3, wgan_gp::kLatent, 1, 1}, 1));
  keep("unet", unet::main, unet::unet(11), digits);
  keep("vit", vit::main, vit::small_vit(10), digits);
  keep("own_task", own_task::main, {nn::Linear(2, 32), nn::GELU(), nn::Linear(32, 1)}, seeded({3, 2}, 2));

  diffusion::Denoiser denoiser;
  const Tensor steps = Tensor::from({0, 31, 999}, {3}, {DType::int64});
  keep_example("diffusion", diffusion::main, ".", denoiser, {digits, steps},
               [&] { return Tensors{denoiser(digits, steps)}; });

  lstm::Reader reader;
  const Tensor text = (seeded({3, 71}, 3).abs() * 255).to(DType::int64);
  const Tensor lengths = Tensor::from({71, 5, 30}, {3}, {DType::int64});
  keep_example("lstm", lstm::main, "sentences.txt", reader, {text, lengths},
               [&] { return Tensors{reader(text, lengths)}; });

  // Its first output is drawn at random, so the script compares only that one's shape.
  vae::Autoencoder autoencoder;
  keep_example("vae", vae::main, ".", autoencoder, {digits}, [&] {
    const auto [logits, mean, log_variance] = autoencoder(digits);
    return Tensors{logits, mean, log_variance};
  });
}

}  // namespace
}  // namespace wick::test
