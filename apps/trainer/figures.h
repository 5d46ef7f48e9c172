#pragma once

#include <cstdint>
#include <string>

namespace wick::trainer {

/// Where a run stands. Lines, in recipe.h, says what each figure is.
struct Figures {
  std::string settings;
  int64_t batch_size = 0;
  double lr = 0;

  int64_t epoch = 0, epochs = 0;
  int64_t batch = 0, batches = 0;
  int64_t seen = 0, samples = 0;
  int64_t step = 0;
  double loss = 0, accuracy = 0;

  double train_loss = 0, test_loss = 0;
  int64_t correct = 0, total = 0;
  double seconds = 0;
};

/// 0 of nothing.
double percent(int64_t part, int64_t whole);

/// Takes one of the patterns of a recipe.
std::string fill(const std::string& pattern, const Figures& figures);

}  // namespace wick::trainer
