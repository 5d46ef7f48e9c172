#include <algorithm>

#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/data/dataset.h>

namespace wick::trainer {

std::vector<Flag> common_flags(Settings& settings) {
  const Flag::Options per_job{.scope = Scope::job};
  const Flag::Options per_rank{.scope = Scope::rank};
  const Flag::Options count_per_job{.min = 1, .scope = Scope::job};
  const char* from_launcher = "the launcher decides the ranks";
  Settings& s = settings;
  // clang-format off
  return {
      {"--data", &s.data, "The data set's folder or archive", per_rank},
      {"--dataset", &s.dataset, "mnist, fashion-mnist, cifar10 or cifar100", {.choices = data::dataset_names()}},
      {"--download", &s.download, s.download ? "Fetches a set that is missing; the default" : "Fetches a set that is missing", per_rank},
      {"--no-download", &s.no_download, "Never fetches a set or a model, and asks no server", per_rank},
      {"--mirror", &s.mirror, "A server to fetch from instead; by default $WICK_MIRROR", per_rank},
      {"--epochs,--epoch", &s.epochs, "Passes over the training set; 0 only evaluates", per_job},
      {"--batch-size,-b", &s.batch_sizes, "Samples per rank; a list sweeps", {.min = 1, .max = 1 << 24, .scope = Scope::job}},
      {"--lr", &s.rates, "The learning rate; a list sweeps", {.max = 1e38, .scope = Scope::job}},
      {"--seed", &s.seed, "Decides the initial weights, the order, dropout and augmentation"},
      {"--runs", &s.runs, "Trains with this many seeds, from --seed on, and gives the mean result", {.min = 1, .max = 10000, .scope = Scope::job}},
      {"--weights", &s.weights, "A safetensors, .pt or .onnx file, a run's folder, or hf:OWNER/NAME, to start from"},
      {"--max-steps", &s.max_steps, "Ends after this many updates in all", count_per_job},
      {"--limit-train", &s.limit_train, "Uses only the first training samples", {.min = 1}},
      {"--limit-test", &s.limit_test, "Uses only the first test samples", {.min = 1}},
      {"--drop-last", &s.drop_last, "Leaves out each epoch's last batch unless it is full"},
      {"--no-dropout", &s.no_dropout, "Turns dropout off"},
      {"--no-augment", &s.no_augment, "Turns augmentation off"},
      {"--as-written", &s.as_written, "Repeats those of the script's mistakes that change the weights"},

      {"--device", &s.device, "auto, cpu or cuda", {.choices = {"auto", "cpu", "cuda"}, .scope = Scope::job}},
      {"--no-cuda", &s.no_cuda, "The same as --device cpu", per_rank},
      {"--gpu-ids", &s.gpu_ids, "The GPUs of a host's ranks, in order", {.max = 1023, .scope = Scope::rank}},
      {"--nproc", &s.nproc, "Starts this many ranks on this host", {.min = 1, .max = 1024, .scope = Scope::rank}},
      {"--threads", &s.threads, "Per rank; by default its share of the cores", {.min = 1, .max = 1024, .scope = Scope::rank}},
      {"--workers,--num-workers,-j", &s.workers, "Threads per rank that decode and resize pictures", {.max = 1024, .scope = Scope::rank}},
      {"--precision", &s.precision, "fp32, bf16, or fp16 with a loss scaler; by default fp32" + (s.gpu_precision.empty() ? "" : ", and on a GPU " + s.gpu_precision), {.choices = {"fp32", "bf16", "fp16"}}},
      {"--amp", &s.amp, "fp16 on a GPU, and bf16 on a CPU", per_rank},
      {"--deterministic", &s.deterministic, "On a GPU: only repeatable engines, and no TF32", per_job},
      {"--cudnn-benchmark", &s.cudnn_benchmark, s.cudnn_benchmark ? "Times each convolution's plans and takes the fastest; the default" : "Times each convolution's plans and takes the fastest", per_job},
      {"--no-cudnn-benchmark", &s.cudnn_benchmark, "Takes the plan that cuDNN suggests, as --deterministic does", {.scope = Scope::job, .turns_off = true}},
      {"--no-graph", &s.no_graph, "Launches a step's kernels one by one", per_job},
      {"--no-fusion", &s.no_fusion, "Runs each layer as a pass of its own", per_job},
      {"--detect-anomaly", &s.detect_anomaly, "Names the first operation that makes a NaN or an infinity; slow", per_job},
      {"--bucket-mb", &s.bucket_megabytes, "MiB of gradients per all-reduce; 0 goes by the model", {.max = 1e6, .scope = Scope::job}},
      {"--bf16-gradients", &s.bf16_gradients, "Sends gradients between ranks as bfloat16"},
      {"--shard-optimizer", &s.shard_optimizer, "Divides the optimizer's state and its update among the ranks", per_job},
      {"--timeout", &s.timeout, "The deadline of a collective, in seconds", {.min = 0.001, .max = 1e7, .scope = Scope::rank}},

      {"--out,--output-dir", &s.out, "The run's folder; by default a new one under runs/", per_rank},
      {"--resume", &s.resume, "Goes on from the checkpoint in --out, if there is one", per_job},
      {"--overwrite", &s.overwrite, "Replaces the run in --out", per_rank},
      {"--checkpoint-every", &s.checkpoint_every, "Updates between checkpoints, besides each epoch's end", count_per_job},
      {"--log-interval", &s.log_interval, "Updates between printed lines and step records", count_per_job},
      {"--profile", &s.profile, "Profiles each epoch's third batch", per_job},
      {"--tag", &s.tags, "Recorded in run.json", per_rank},

      {"--rank", Ignored{}, from_launcher},
      {"--local-rank", Ignored{}, from_launcher},
      {"--world-size", Ignored{}, from_launcher},
  };
  // clang-format on
}

std::vector<Flag> folder_flags(Settings& settings) {
  Settings& s = settings;
  // clang-format off
  return {
      {"--layout", &s.layout, "How to read an image folder: detect, classes, splits, inner or plain", {.choices = {kLayoutNames.begin(), kLayoutNames.end()}}},
      {"--labels,--masks", &s.labels, "A table of the pictures' labels, or a folder of their masks; by default one is looked for beside them", {.scope = Scope::rank}},
      {"--name-column", &s.name_column, "The heading or the number of its column of names"},
      {"--label-column", &s.label_column, "The same for its column of labels; multi-label and regression take several"},
      {"--ignore-value", &s.ignore_value, "Of a mask's pixels that have no class: a number, #RRGGBB or none"},
      {"--test-share", &s.test_share, "Of each class, for an image folder without test/ or val/", {.max = 1}},
      {"--split-seed", &s.split_seed, "Decides which pictures those are"},
      {"--skip-bad", &s.skip_bad, "Leaves out pictures that can't be read, and names them"},
      {"--hold-mb", &s.hold_megabytes, "MiB of pictures to hold in memory; a larger set streams", {.max = 1 << 30, .scope = Scope::job}},
  };
  // clang-format on
}

std::vector<Flag> with_common_flags(const std::vector<Flag>& own, Settings& settings) {
  std::vector<Flag> flags = own;
  for (Flag& flag : common_flags(settings)) {
    if (std::ranges::count(own, first_name(flag), first_name) == 0) flags.push_back(std::move(flag));
  }
  return flags;
}

std::vector<Flag> all_flags(Settings& settings) {
  return join_flags({common_flags(settings), folder_flags(settings)});
}

std::vector<Flag> common_flags(Settings& settings, const std::vector<std::string>& names) {
  std::vector<Flag> flags = all_flags(settings);
  std::erase_if(flags, [&](const Flag& flag) { return std::ranges::count(names, first_name(flag)) == 0; });
  return flags;
}

void check_limits(Settings settings) {
  Settings defaults;
  check_values(all_flags(settings), all_flags(defaults));
}

void reconcile(Settings& settings) {
  require(!settings.resume || !settings.out.empty(), "--resume needs --out, the folder of the run");
  require(!settings.resume || !settings.overwrite, "give either --resume or --overwrite");
  require(!settings.amp || settings.precision.empty(), "give either --amp or --precision");
  require(!settings.no_cuda || settings.device != "cuda", "give either --no-cuda or --device cuda");
  if (settings.no_download) settings.download = false;
  if (settings.deterministic) settings.cudnn_benchmark = false;
}

}  // namespace wick::trainer
