#show: body => report(title: [$title$], untrusted: $if(untrusted)$true$else$false$endif$, body)
