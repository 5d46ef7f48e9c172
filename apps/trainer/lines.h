#pragma once

#include <cstdint>
#include <string>

namespace wick::trainer {

/// What rank 0 prints, as fmt patterns whose fields are the members of Figures, such as
/// "Epoch {epoch}: loss {train_loss:.4f}". An empty pattern prints nothing.
struct Lines {
  std::string start;  ///< Before a run.
  std::string step;   ///< Every --log-interval updates. Without it, a plain progress line stands in.
  std::string epoch;  ///< After each epoch's evaluation.
  std::string end;    ///< After a run.
};

/// Where a run stands. Losses, accuracies and counts span all ranks.
struct Figures {
  std::string settings;  ///< All flags' values.
  int64_t batch_size = 0;
  double lr = 0;  ///< The initial one.

  int64_t epoch = 0, epochs = 0;   ///< From 1; {epoch_index} counts from 0.
  int64_t batch = 0, batches = 0;  ///< The index of the epoch's latest batch, and their number.
  int64_t seen = 0, samples = 0;   ///< The epoch's samples so far and in all; {percent} is their ratio.
  int64_t step = 0;
  double loss = 0, accuracy = 0;  ///< The latest step's; the accuracy is at most 1.

  double train_loss = 0, test_loss = 0;  ///< The latest epoch's.
  int64_t correct = 0, total = 0;        ///< Test samples; {test_percent} is their ratio.
  double seconds = 0;                    ///< Since the run began.
};

/// 0 of nothing.
double percent(int64_t part, int64_t whole);

std::string fill(const std::string& pattern, const Figures& figures);

}  // namespace wick::trainer
