#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <wick/apps/trainer/flags.h>

namespace wick::trainer {

/// What the flags that all apps share have chosen; --help describes each. An app gives its own defaults,
/// usually for the first few.
struct Settings {
  std::string dataset;  ///< A published set. Empty for an image folder, or for a Recipe's own set.
  int64_t epochs = 1;
  /// Each pair of a batch size and a rate is a run.
  std::vector<int64_t> batch_sizes = {64};
  std::vector<double> rates = {0.01};
  int64_t seed = 0;
  bool profile = false;
  bool download = false;

  // What is trained.
  std::string data = "data";
  std::string weights;
  int64_t max_steps = kUnlimited, limit_train = kUnlimited, limit_test = kUnlimited;
  bool no_dropout = false, no_augment = false, as_written = false;

  // How it is read. skip_bad, hold_megabytes, split_seed and test_share are for an app to give flags to.
  std::string mirror;
  bool no_download = false, skip_bad = false;
  int64_t workers = 4, hold_megabytes = 2048, split_seed = 0;
  double test_share = 0.2;

  // Where and how.
  std::string device = "auto", precision;
  bool no_cuda = false, amp = false;
  std::vector<int64_t> gpu_ids;
  int64_t nproc = 0, threads = 0;
  bool deterministic = false, cudnn_benchmark = true, no_graph = false, no_fusion = false;
  double timeout = 300, bucket_megabytes = 0;
  bool bf16_gradients = false;

  // What is kept.
  std::string out;
  bool resume = false, overwrite = false;
  int64_t checkpoint_every = kUnlimited, log_interval = 10;
  Tags tags;

  // New members go last, so that no released initializer changes its meaning.
  bool detect_anomaly = false;
  int64_t runs = 1;           ///< Of each pair of a batch size and a rate, with one seed after the other.
  std::string gpu_precision;  ///< An app's default for `precision` on a GPU.
  bool drop_last = false;
  /// How an image folder is read: a name of a data::FolderLayout, and the parts of a data::LabelTable.
  std::string layout = "detect", labels, name_column, label_column;
  std::string ignore_value;      ///< That of a mask's pixels which have no class.
  bool shard_optimizer = false;  ///< Whether each rank keeps only its share of each optimizer's state.
};

}  // namespace wick::trainer
