/**
 * Each script hands the line up to the cursor to `patchbay __complete`, and takes one candidate from each line of its
 * output. A first line of `:files` asks for the shell's own completion of paths.
 */
export const COMPLETION_SCRIPTS = {
  bash: String.raw`_patchbay() {
  local line
  COMPREPLY=()
  while IFS= read -r line; do
    if [[ $line == :files ]]; then compopt +o nospace 2>/dev/null; return 0; fi
    COMPREPLY+=("$line")
  done < <(patchbay __complete bash -- "${'${COMP_LINE:0:COMP_POINT}'}" "$2" 2>/dev/null </dev/null)
  compopt +o default 2>/dev/null
  return 0
}
complete -o nospace -o default -F _patchbay patchbay`,

  zsh: String.raw`#compdef patchbay
_patchbay() {
  local -a lines whole open
  lines=(${'${(f)"$(patchbay __complete zsh -- "${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null </dev/null)"}'})
  if [[ $lines[1] == :files ]]; then
    compset -P 1 '*='
    _files
    return
  fi
  whole=(${'${${(M)lines:# *}# }'})
  open=(${'${${(M)lines:#=*}#=}'})
  _describe patchbay whole -- open -S ''
}
if [[ $funcstack[1] == _patchbay ]]; then _patchbay "$@"; else compdef _patchbay patchbay; fi`,

  fish: String.raw`function __patchbay_complete
  set -l lines (patchbay __complete fish -- (commandline -cp | string collect) 2>/dev/null </dev/null)
  if test "$lines[1]" = :files
    set -l token (commandline -ct)
    set -l key (string match -r -- '^[^=]*=' $token; or echo '')
    printf '%s\n' $key(__fish_complete_path (string replace -r -- '^[^=]*=' '' $token))
  else
    string join -- \n $lines
  end
end
complete -c patchbay -f -a '(__patchbay_complete)'`,
};

export type Shell = keyof typeof COMPLETION_SCRIPTS;
