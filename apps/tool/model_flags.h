#pragma once

#include <string>
#include <vector>

#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/apps/trainer/views.h>
#include <wick/layers/sequential.h>

namespace wick::tool {

/// The flags that choose one of the library's models, its task, and what its input looks like.
struct ModelFlags {
  std::vector<trainer::Flag> flags();

  /// The card, with these flags where they were given, and the model's defaults where neither says anything.
  /// Throws a UsageError unless the model can take such images. A model that is a graph needs its weights.
  trainer::ModelCard complete(trainer::ModelCard card, const trainer::Weights* weights = nullptr) const;

  std::string model;
  double width = 0;
  int64_t size = 0, resize = 0;
  std::vector<double> mean, std;
  bool ignore_exif = false;
  std::string task;
};

/// `--test-views`.
struct ViewsFlag {
  trainer::Flag flag() {
    return {"--test-views",
            &name,
            "Averages over views of each test picture: none, flip, shift or flip-shift",
            {.choices = {"none", "flip", "shift", "flip-shift"}}};
  }
  trainer::TestTimeAugmentation chosen(const trainer::ModelCard& card) const {
    trainer::require(name == "none" || card.task.empty(), "--test-views is only for classification");
    return {.flip = name.starts_with("flip"), .shift = name.ends_with("shift")};
  }

  std::string name = "none";
};

}  // namespace wick::tool
