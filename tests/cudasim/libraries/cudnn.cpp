// The linker's --wrap sends these calls here. Descriptors, heuristics and plans go on to the real cuDNN,
// with a description of the simulated GPU in place of the handle. What they were told is recorded, and
// an execution computes from that record and its variant pack alone.

#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include <wick/tests/cudasim/libraries/cudnn_graph.h>
#include <wick/tests/cudasim/libraries/cudnn_record.h>
#include <wick/tests/cudasim/runtime/stream.h>

struct cudnnContext {
  int device = cudasim::current_device();
  cudaStream_t stream = nullptr;
};

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
decltype(cudnnBackendCreateDescriptor) __real_cudnnBackendCreateDescriptor;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendGetAttribute) __real_cudnnBackendGetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;
decltype(cudnnGetLastErrorString) __real_cudnnGetLastErrorString;
}

namespace cudasim {
namespace {

using Contexts = Handles<cudnnContext>;
using Descriptor = cudnnBackendDescriptor_t;

int plans_to_break = 0;
bool compiles_engines = false;

auto& records() { return immortal<std::map<Descriptor, Record>>(); }

Record& record_of(Descriptor descriptor) {
  require(records().contains(descriptor), CUDNN_STATUS_BAD_PARAM, "the descriptor is null, or was destroyed");
  return records()[descriptor];
}

cudnnContext& context_of(cudnnHandle_t handle) { return Contexts::get(handle, CUDNN_STATUS_BAD_PARAM); }

/// Passes on a failure of the real library, which keeps its own explanation.
void real(cudnnStatus_t status) { require(status == CUDNN_STATUS_SUCCESS, status, ""); }

/// The form in which cuDNN serializes a device's properties.
std::string describe(const Architecture& gpu) {
  return fmt::format(
      R"({{"deviceVer":{},"multiProcessorCount":{},"maxThreadsPerSM":{},"maxCtasPerSM":{},)"
      R"("maxSharedMemoryPerBlock":{},"maxSharedMemoryPerBlockOptin":{},"reservedSharedMemoryPerBlock":{},)"
      R"("l2CacheSize":{},"totalGlobalMem":{},"driverVer":{},"cudaDeviceId":0,"warpSize":32,)"
      R"("maxRegistersPerSM":65536,"regsPerBlock":65536,"maxThreadsPerBlock":1024,"smClockRateKHz":1980000,)"
      R"("memClockRateKHz":2619000,"maxGridSize":[2147483647,65535,65535],"maxBlockSize":[1024,1024,64],)"
      R"("supportCoopLaunch":1,"pciDeviceId":0,"isTccDriver":0,"deviceName":"simulated"}})",
      gpu.capability * 10, gpu.multiprocessors, gpu.threads_per_multiprocessor, gpu.blocks_per_multiprocessor,
      kDefaultSharedBytes, gpu.shared_bytes_by_opt_in, gpu.capability >= 80 ? 1024 : 0, gpu.l2_bytes,
      kDeviceBytes, CUDART_VERSION);
}

void set_device_properties(Descriptor descriptor, cudnnBackendAttributeName_t name) {
  Descriptor& properties = immortal<std::map<int, Descriptor>>()[machine().architecture.capability];
  if (properties == nullptr) {
    const std::string json = describe(machine().architecture);
    real(__real_cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties));
    real(__real_cudnnBackendSetAttribute(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                         CUDNN_TYPE_CHAR, std::ssize(json) + 1, json.c_str()));
    real(__real_cudnnBackendFinalize(properties));
  }
  real(__real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                       static_cast<void*>(&properties)));
}

size_t workspace_of(Descriptor plan) {
  int64_t bytes = 256;  // Without a driver, a compiled engine never says what it needs.
  if (record_of(plan).is_compiled) return bytes;
  real(__real_cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                                       nullptr, &bytes));
  return bytes;
}

/// Tells a plan what the notes of its configuration's engine say.
void read_notes(Descriptor configuration, Record& plan) {
  Descriptor engine = nullptr;
  real(__real_cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine));
  const std::unique_ptr<void, decltype(&__real_cudnnBackendDestroyDescriptor)> owner(
      engine, __real_cudnnBackendDestroyDescriptor);
  int64_t count = 0;
  real(__real_cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                       static_cast<void*>(&engine)));
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  real(__real_cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                       notes.size(), &count, notes.data()));
  const bool may_round = std::any_of(notes.begin(), notes.begin() + count, [](auto note) {
    return note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS;
  });
  plan.precision = may_round ? Precision::tf32 : Precision::full;
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> habits{};
  real(__real_cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                       habits.size(), &count, habits.data()));
  plan.is_compiled =
      std::count(habits.begin(), habits.begin() + count, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

/// cuDNN offers the engines that it compiles only if it finds a driver. The toolkit's stub of one will do.
void load_stub_of_driver() {
  static const void* const stub = dlopen(CUDASIM_DRIVER_STUB, RTLD_LAZY | RTLD_LOCAL);
  if (stub == nullptr) fault("the toolkit's stub of the driver, {}, can't be loaded", CUDASIM_DRIVER_STUB);
}

/// The heuristics have checked that the engine takes the graph. Finalizing then compiles its kernel, which
/// takes half a second, and fails at the last step, where the stub is asked to load it.
void finalize_compiled(Descriptor descriptor, const Record& plan) {
  require(plan.operations.size() > 1, CUDNN_STATUS_NOT_SUPPORTED, "the simulator compiles no convolutions");
  if (!compiles_engines || __real_cudnnBackendFinalize(descriptor) == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason{};
  __real_cudnnGetLastErrorString(reason.data(), reason.size());
  if (std::string_view(reason.data()).find("cuLibraryLoadData") == std::string_view::npos)
    throw Refusal{CUDNN_STATUS_NOT_SUPPORTED, reason.data()};
}

/// Puts a variant pack's addresses into a plan's operations, or refuses.
std::function<void()> bind(const Record& plan, const Record& pack) {
  require(plan.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && plan.finalized &&
              !plan.operations.empty() && pack.finalized,
          CUDNN_STATUS_BAD_PARAM, "an execution needs a finalized plan and a finalized variant pack");
  if (plan.operations.size() > 1) return [graph = FusedGraph(plan.operations, pack)] { graph.compute(); };
  return [convolution = convolution_in(pack, plan)] { convolution.compute(); };
}

}  // namespace

void break_plans(int count) {
  const std::lock_guard lock(machine().mutex);
  plans_to_break = count;
}

void set_compiling(bool compiling) {
  const std::lock_guard lock(machine().mutex);
  compiles_engines = compiling;
}

}  // namespace cudasim

using namespace cudasim;

extern "C" {

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  return answer<cudnnStatus_t>([&] {
    refused_as(CUDNN_STATUS_INTERNAL_ERROR, [] { refuse_if_unsafe_in_capture("cudnnCreate"); });
    *handle = Contexts::create({});
  });
}

cudnnStatus_t __wrap_cudnnDestroy(cudnnHandle_t handle) {
  return answer<cudnnStatus_t>([&] {
    refused_as(CUDNN_STATUS_INTERNAL_ERROR, [] { synchronize_device("cudnnDestroy"); });
    Contexts::destroy(handle, CUDNN_STATUS_BAD_PARAM);
  });
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return answer<cudnnStatus_t>([&] { context_of(handle).stream = stream; });
}

void __wrap_cudnnGetLastErrorString(char* message, size_t size) {
  const std::string reason = std::exchange(last_refusal<cudnnStatus_t>().reason, {});
  if (reason.empty()) return __real_cudnnGetLastErrorString(message, size);
  std::snprintf(message, size, "%s", reason.c_str());
}

cudnnStatus_t __wrap_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Descriptor* descriptor) {
  return answer<cudnnStatus_t>([&] {
    real(__real_cudnnBackendCreateDescriptor(type, descriptor));
    records()[*descriptor] = {.type = type};
    if (type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      set_device_properties(*descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  });
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(Descriptor descriptor) {
  return answer<cudnnStatus_t>([&] {
    records().erase(descriptor);
    real(__real_cudnnBackendDestroyDescriptor(descriptor));
  });
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  return answer<cudnnStatus_t>([&] {
    Record& record = record_of(descriptor);
    if (type == CUDNN_TYPE_HANDLE) {
      context_of(*static_cast<const cudnnHandle_t*>(values));
      if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        set_device_properties(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
      return;
    }
    real(__real_cudnnBackendSetAttribute(descriptor, name, type, count, values));
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS && count > 1) load_stub_of_driver();
      for (Descriptor part : std::span(static_cast<const Descriptor*>(values), count)) {
        record.add_part(name, record_of(part));
        if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) read_notes(part, record);
      }
    } else {
      record.add_values(name, type, count, values);
    }
  });
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t most, int64_t* count,
                                              void* values) {
  return answer<cudnnStatus_t>([&] {
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && record_of(descriptor).is_compiled) {
      *static_cast<int64_t*>(values) = static_cast<int64_t>(workspace_of(descriptor));
      *count = 1;
      return;
    }
    real(__real_cudnnBackendGetAttribute(descriptor, name, type, most, count, values));
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR || values == nullptr) return;
    for (Descriptor part : std::span(static_cast<Descriptor*>(values), most))
      record_of(part).operations = record_of(descriptor).operations;
  });
}

cudnnStatus_t __wrap_cudnnBackendFinalize(Descriptor descriptor) {
  return answer<cudnnStatus_t>([&] {
    Record& record = record_of(descriptor);
    record.is_compiled ? finalize_compiled(descriptor, record)
                       : real(__real_cudnnBackendFinalize(descriptor));
    record.finalized = true;
  });
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, Descriptor plan, Descriptor pack) {
  return answer<cudnnStatus_t>([&] {
    const cudnnContext& context = context_of(handle);
    require(context.device == current_device(), CUDNN_STATUS_BAD_PARAM,
            "the handle belongs to another device");
    Record& record = record_of(plan);
    if (!std::exchange(record.executed, true) && plans_to_break > 0) {
      record.broken = true;
      --plans_to_break;
    }
    require(!record.broken, CUDNN_STATUS_EXECUTION_FAILED, "the plan was broken on purpose");
    const std::function<void()> compute = cudasim::bind(record, record_of(pack));
    const auto& given = record_of(pack).integers;
    const auto found = given.find(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
    void* workspace = found == given.end() ? nullptr : reinterpret_cast<void*>(found->second.at(0));
    const size_t workspace_bytes = workspace_of(plan);
    require(workspace_bytes == 0 || workspace != nullptr, CUDNN_STATUS_BAD_PARAM,
            "the plan needs a workspace");
    const auto run = [compute, workspace, workspace_bytes] {
      use_workspace(workspace, workspace_bytes);
      compute();
      return true;
    };
    refused_as(CUDNN_STATUS_EXECUTION_FAILED, [&] {
      enqueue_counted(stream_for_launch(context.stream), {"cudnnBackendExecute", run},
                      &Counters::library_calls);
    });
  });
}
}
// NOLINTEND(readability-identifier-naming)
