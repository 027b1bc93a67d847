# Builds the library, the apps and the examples, optimised, into build\bin. Arguments go to CMake's configure step.
. "$PSScriptRoot/windows/setup.ps1"
$flags = $args

Invoke-WithOwnEnvironment { Build-Target stoker-examples $flags }
