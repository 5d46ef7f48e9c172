#pragma once

namespace wick::trainer {

/// From now on SIGUSR1, SIGTERM and SIGINT only ask for a stop, but a second SIGINT ends the process. A file
/// that grows past its limit gives an error instead of a signal.
void catch_stop_signals();

/// Lets SIGTERM and SIGINT end the process again.
void restore_signals();

/// Whether this process has been asked to stop.
bool stop_requested();

}  // namespace wick::trainer
