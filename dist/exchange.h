#pragma once

// Collectives on text and lists, whose lengths may differ between ranks. A text may hold any bytes.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <wick/dist/communicator.h>

namespace wick::dist {

/// Returns the root's text.
std::string broadcast_text(Communicator& communicator, std::string text, int root = 0);

/// Returns rank 0's tensors under their names. The other ranks get them on the host.
NamedTensors broadcast_tensors(Communicator& communicator, NamedTensors tensors, std::string_view label = {});

/// Returns every rank's text, by rank.
std::vector<std::string> all_gather_text(Communicator& communicator, std::string_view text);

/// Returns whether every rank has given true.
bool on_all_ranks(Communicator& communicator, bool own);

/// An Error that all ranks throw at the same point with the same message, so one report of it is enough and
/// the communicator still works.
class SharedError : public Error {
 public:
  using Error::Error;
};

struct Setting {
  std::string name, value;
};

/// Throws a SharedError that names the first rank whose settings differ from rank 0's, and how:
/// "rank 2 differs from rank 0 in its settings: lr is 0.1 there, but 0.01 on rank 0".
void require_same(Communicator& communicator, const std::vector<Setting>& settings,
                  std::string_view subject = "settings");

/// Runs `work`, which must make no collective. If it throws on any rank, throws a SharedError with the first
/// such rank's message, and that rank's number unless all failed alike.
void fail_together(Communicator& communicator, const std::function<void()>& work);

}  // namespace wick::dist
