# Puts back in front what /etc/profile took off PATH, once. Shells that start below this one are left alone.
__pilotlight_login() {
	local rest=${PILOTLIGHT_PATH:+$PILOTLIGHT_PATH:} lost=
	while [[ $rest ]]; do
		[[ :$PATH: == *:"${rest%%:*}":* ]] || lost+=${rest%%:*}:
		rest=${rest#*:}
	done
	if shopt -q login_shell; then PATH=$lost$PATH; fi
	if [[ ${BASH_ENV-} == "$PILOTLIGHT_LOGIN" ]]; then unset BASH_ENV; fi
	if [[ ${PROMPT_COMMAND-} == '. "$PILOTLIGHT_LOGIN"' ]]; then unset PROMPT_COMMAND; fi
	unset PILOTLIGHT_PATH __pilotlight_login
}
__pilotlight_login
