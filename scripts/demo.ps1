# Trains a small GPT on LibTorch's own headers, or on --text FILE. Arguments go to stoker-lm.
. "$PSScriptRoot/windows/setup.ps1"
$flags = $args

# The demo replaces its own earlier run, but never one in a folder that the user names.
$output = '--output_dir', 'runs/demo', '--overwrite_output_dir', 'true'
if ($flags -match '^--output[_-]dir') { $output = '--overwrite_output_dir', 'false' }

Invoke-WithOwnEnvironment {
  Build-Target stoker-lm
  & "$StokerBuild/bin/stoker-lm" --config "$StokerRoot/apps/lm/demo.json" @output @flags
}
exit $LASTEXITCODE
